#include "optimizer/training_options.hpp"

#include <limits>

#include "core/error.hpp"

namespace syncyte {

void check(const TrainingOptions& options) {
  constexpr Index many = 1'000'000'000;
  require_between("--max-epochs", options.max_epochs.value_or(1), 1, many);
  require_between("--max-steps", options.max_steps.value_or(1), 1, many * 1000);
  require_between("--batch-size", options.batch_size, 3, 1 << 20);
  require_between("--blocks-per-step", options.blocks_per_step.value_or(1), 1, 1 << 16);
  if (options.train_size && !(*options.train_size > 0 && *options.train_size <= 1)) {
    refuse("--train-size is {}. Give the share of cells to train on, above 0 and at most 1.",
           *options.train_size);
  }
  if (options.lr && !(*options.lr > 0))
    refuse("--lr is {}. Give a value above 0, such as 0.001.", *options.lr);
  require_between("--n-steps-lr-warmup", options.n_steps_lr_warmup.value_or(0), 0, many * 1000);
  require_between("--weight-decay", options.weight_decay, 0, 1000);
  require_between("--eps", options.eps.value_or(1), 1e-20, 1000);
  require_between("--gradient-clip-val", options.gradient_clip_val.value_or(0), 0, 1e18);
  require_between("--n-epochs-kl-warmup", options.n_epochs_kl_warmup.value_or(0), 0, many);
  require_between("--n-steps-kl-warmup", options.n_steps_kl_warmup.value_or(0), 0, many * 1000);
  require_between("--max-kl-weight", options.max_kl_weight, 0, 1e6);
  require_between("--min-kl-weight", options.min_kl_weight, 0, options.max_kl_weight);
  require_between("--early-stopping-patience", options.early_stopping_patience, 0, many);
  require_between("--early-stopping-min-delta", options.early_stopping_min_delta, 0, 1e12);
  require_between("--lr-factor", options.lr_factor, 1e-6, 0.999);
  require_between("--lr-patience", options.lr_patience, 0, many);
  require_between("--seed", options.seed, 0, std::numeric_limits<Index>::max());
  if (options.train_size == 1.0 && (options.early_stopping || options.reduce_lr_on_plateau)) {
    refuse("{} watches the validation cells, and --train-size 1 leaves none. Give a smaller --train-size.",
           options.early_stopping ? "--early-stopping" : "--reduce-lr-on-plateau");
  }
}

std::optional<std::string> option_of_schedule(const TrainingOptions& options,
                                              const std::set<std::string>& named) {
  const TrainingOptions usual;
  std::optional<std::string> found;
  const auto look = [&](const std::string& name, auto field) {
    if (!found && (named.contains(name) || options.*field != usual.*field)) found = "--" + name;
  };
  look("max-epochs", &TrainingOptions::max_epochs);
  look("max-steps", &TrainingOptions::max_steps);
  look("lr", &TrainingOptions::lr);
  look("n-steps-lr-warmup", &TrainingOptions::n_steps_lr_warmup);
  look("eps", &TrainingOptions::eps);
  look("n-epochs-kl-warmup", &TrainingOptions::n_epochs_kl_warmup);
  look("n-steps-kl-warmup", &TrainingOptions::n_steps_kl_warmup);
  look("min-kl-weight", &TrainingOptions::min_kl_weight);
  look("max-kl-weight", &TrainingOptions::max_kl_weight);
  look("early-stopping", &TrainingOptions::early_stopping);
  look("early-stopping-patience", &TrainingOptions::early_stopping_patience);
  look("early-stopping-min-delta", &TrainingOptions::early_stopping_min_delta);
  look("reduce-lr-on-plateau", &TrainingOptions::reduce_lr_on_plateau);
  look("lr-factor", &TrainingOptions::lr_factor);
  look("lr-patience", &TrainingOptions::lr_patience);
  return found;
}

}  // namespace syncyte
