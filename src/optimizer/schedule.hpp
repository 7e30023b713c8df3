#pragma once

#include <string>

#include "optimizer/training_options.hpp"

namespace syncyte {

// The length that scvi-tools gives scVI by default.
Index scvi_epochs(Index n_cells);
// Whether that is so short that a longer run, with its own KL warm-up, takes its place.
bool is_past_scvi_epochs(Index n_cells);

// What a run has to learn, which decides the fast schedule's length and rate.
enum class Task : std::uint8_t { model, classes, mapping };

// How long a run trains, Adam's settings, and the KL weight at each step. Steps and epochs count from 0.
//
// A round is the steps between two validations: an epoch or, under the fast schedule, a part of a long one.
class Schedule {
 public:
  // `n_cells` counts all cells, those that validate too. `blocks_per_step` is the number in use. It is
  // scvi-tools' schedule unless the options say `fast`.
  Schedule(const TrainingOptions& options, Index n_cells, Index steps_per_epoch, Index blocks_per_step,
           Task task = Task::model, bool has_proteins = false);

  bool is_fast() const { return is_fast_; }
  // What the fast schedule takes unless it is given a length; 0 for scvi-tools'.
  Index own_steps() const { return own_steps_; }
  Index epochs() const { return divide_up(steps_, steps_per_epoch_); }
  Index steps() const { return steps_; }
  double learning_rate(Index step) const;
  // That of totalVI's adversarial classifier, when the model's is `rate`.
  double adversary_rate(double rate) const;
  double peak_learning_rate() const { return peak_rate_; }
  double epsilon() const { return epsilon_; }
  double beta2() const { return beta2_; }
  double kl_weight(Index step) const;
  double final_kl_weight() const { return kl_weight(steps_ - 1); }

  // It depends only on the cells, the blocks and the task, so that a run may resume with another length.
  // A checkpoint has a record for each round, so a change to this rule needs a migration.
  Index rounds_per_epoch() const { return rounds_per_epoch_; }
  // The steps taken by then.
  Index end_of_round(Index round) const;

  std::string describe() const;
  // A warning, if taking several blocks a step leaves too few steps for the model that one block would give.
  std::optional<std::string> too_few_steps() const;

 private:
  void plan_as_scvi_tools(const TrainingOptions& options, Index n_cells);
  void plan_fast(const TrainingOptions& options, Index n_cells, Task task, bool has_proteins);
  void warm_up_kl_as_asked(const TrainingOptions& options);

  bool is_fast_;
  Index steps_per_epoch_;
  Index blocks_per_step_;
  Index steps_ = 0;
  Index own_steps_ = 0;
  Index rounds_per_epoch_ = 1;
  double first_rate_ = 0;
  double peak_rate_ = 0;
  Index rate_warmup_steps_ = 0;
  Index rate_fall_steps_ = 0;  // the last ones, over which it falls to 0
  double epsilon_ = 0;
  double beta2_ = 0.999;
  double min_kl_weight_;
  double max_kl_weight_;
  Index kl_hold_steps_ = 0;  // before a warm-up in steps begins
  Index kl_warmup_epochs_ = 0;
  Index kl_warmup_steps_ = 0;
};

}  // namespace syncyte
