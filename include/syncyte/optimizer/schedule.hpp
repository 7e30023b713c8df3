#pragma once

#include <string>

#include "syncyte/optimizer/training_options.hpp"

namespace syncyte {

// The length that scvi-tools gives scVI by default.
Index scvi_epochs(Index n_cells);

// How long a run trains, Adam's settings, and the KL weight at each step. Steps and epochs count from 0.
class Schedule {
 public:
  // `n_cells` counts all cells, those that validate too. `blocks_per_step` is the number in use.
  Schedule(const TrainingOptions& options, Index n_cells, Index steps_per_epoch, Index blocks_per_step);

  Index epochs() const { return divide_up(steps_, steps_per_epoch_); }
  Index steps() const { return steps_; }
  double learning_rate(Index step) const;
  double peak_learning_rate() const { return peak_rate_; }
  double epsilon() const { return epsilon_; }
  double kl_weight(Index step) const;
  double final_kl_weight() const { return kl_weight(steps_ - 1); }

  std::string describe() const;
  // A warning, if taking several blocks a step leaves too few steps for the model that one block would give.
  std::optional<std::string> too_few_steps() const;

 private:
  Index steps_per_epoch_;
  Index blocks_per_step_;
  Index steps_;
  double peak_rate_;
  double epsilon_;
  Index rate_warmup_steps_ = 0;
  double min_kl_weight_;
  double max_kl_weight_;
  Index kl_warmup_epochs_ = 0;
  Index kl_warmup_steps_ = 0;
};

}  // namespace syncyte
