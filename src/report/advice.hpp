#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/range.hpp"

// What looks wrong with a finished run, and what to do about it. docs/reference/outputs.md lists the rules.
namespace syncyte {

// A rank's time in training steps.
struct RankSeconds {
  std::string host;
  double working = 0;
  double waiting = 0;     // for other ranks
  double exchanging = 0;  // gradients, between nodes or GPUs
};

struct AdviceFacts {
  // By round, which is an epoch unless the schedule is the fast one; lower is better. The second is empty if
  // no cell validates.
  std::vector<double> elbo_train;
  std::vector<double> elbo_validation;
  bool early_stopping = false;
  bool stopped_early = false;
  double final_kl_weight = 1;
  double max_kl_weight = 1;
  Index retreats = 0;
  std::optional<std::string> too_few_steps;
  Index blocks_per_step = 1;
  std::vector<RankSeconds> ranks;
  std::optional<double> ilisi;
  std::optional<double> ilisi_if_mixed;
  std::optional<double> validation_accuracy;
  Index epochs = 0;
  std::optional<double>
      share_of_fast_length;      // under the fast schedule: the steps over those that it would choose
  std::string command_to_go_on;  // for `train`
  bool has_genes_of_a_model = false;
};

struct Advice {
  std::string topic;  // a name for programs to test for
  std::string finding;
  std::string cure;
  std::string command;  // that the cure speaks of, if any
};

std::vector<Advice> advise(const AdviceFacts& facts);

}  // namespace syncyte
