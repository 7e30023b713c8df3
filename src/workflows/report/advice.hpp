#pragma once

#include <optional>
#include <string>
#include <vector>

#include "syncyte/core/range.hpp"

// What looks wrong with a finished run, and what to do about it. docs/report.md lists the rules.
namespace syncyte {

// A rank's time in training steps.
struct RankSeconds {
  std::string host;
  double working = 0;
  double waiting = 0;     // for other ranks
  double exchanging = 0;  // gradients, between nodes or GPUs
};

struct AdviceFacts {
  // By epoch; lower is better. The second is empty if no cell validates.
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
};

struct Advice {
  std::string topic;  // a name for programs to test for
  std::string finding;
  std::string cure;
};

std::vector<Advice> advise(const AdviceFacts& facts);

}  // namespace syncyte
