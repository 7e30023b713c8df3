// The fast schedule's length and rates. docs/explanation/training.md has the reasons.
#include <cmath>

#include "optimizer/schedule.hpp"

namespace syncyte {
namespace {

constexpr double usual_block_cells = 128;
constexpr Index rounds_per_run = 20;
constexpr double highest_fast_rate = 0.02;

// The cells that a run with one block a step shows the model, counting repeats.
double cells_to_show(Task task, bool has_proteins, double cells, double epoch) {
  switch (task) {
    case Task::classes:
      return std::min(10 * epoch, 600 * std::sqrt(cells));
    case Task::mapping:
      return std::min(30 * epoch, 1000 * std::sqrt(cells));
    case Task::model:
      break;
  }
  const double for_small_set = std::clamp(400 * usual_block_cells, 55 * epoch, 400 * epoch);
  return (has_proteins ? 1.4 : 1) *
         std::min(for_small_set, usual_block_cells * (4000 + std::pow(cells, 0.7)));
}

// More blocks a step average away the gradient's noise, but some steps are needed however exact they are.
double steps_with_blocks(double steps_with_one, double blocks) {
  const double least = std::min(steps_with_one, 6 * std::sqrt(steps_with_one));
  return least + (steps_with_one - least) / blocks;
}

// 0 up to 15,000 cells and 1 from 200,000. A small set is seen many times, and its risks are overfitting and
// batches that stay apart. A large one has close and rare types to find, in few passes.
double largeness(double cells) {
  return std::clamp(std::log(cells / 15'000) / std::log(200'000.0 / 15'000), 0.0, 1.0);
}

// A high weight from the start closes the latent dimensions that tell close types apart, before they are
// learnt. In a few thousand cells such types are too rare to learn, and those dimensions would go to the
// batches.
double early_kl_share(double cells) {
  return std::clamp(std::pow(6000 / cells, 2), 0.03, 1.0);
}

struct AdamScale {
  double rate;
  double epsilon = 1e-6;
};

AdamScale fast_adam_scale(Task task, bool has_proteins, double cells, double blocks) {
  // Mapping trains only the few weights of the new categories, which have far to go.
  if (task == Task::mapping && !has_proteins) return {highest_fast_rate};
  // With a small epsilon, weights with hardly any gradient move as fast as the rest, which spoils imputation.
  if (task == Task::mapping) return {.rate = 0.1, .epsilon = 0.03};
  const double rate =
      std::min(highest_fast_rate, 0.005 * std::pow(2, largeness(cells)) * std::pow(blocks, 0.25));
  if (has_proteins) return {.rate = std::max(rate, 0.009), .epsilon = 1e-3};
  return {rate};
}

}  // namespace

void Schedule::plan_fast(const TrainingOptions& options, Index n_cells, Task task, bool has_proteins) {
  const auto cells = static_cast<double>(n_cells);
  const auto blocks = static_cast<double>(blocks_per_step_);
  const auto block_cells = static_cast<double>(options.batch_size);
  const double epoch = options.train_size.value_or(0.9) * cells;
  // A larger block counts as several.
  const double planned =
      steps_with_blocks(cells_to_show(task, has_proteins, cells, epoch) / usual_block_cells,
                        blocks * block_cells / usual_block_cells);
  own_steps_ = std::max<Index>(std::llround(planned), steps_per_epoch_);
  rounds_per_epoch_ = std::clamp<Index>(rounds_per_run * steps_per_epoch_ / own_steps_, 1, steps_per_epoch_);
  steps_ = options.max_epochs ? *options.max_epochs * steps_per_epoch_ : own_steps_;
  steps_ = std::min(steps_, options.max_steps.value_or(steps_));
  const auto part = [&](double share) -> Index { return std::llround(share * static_cast<double>(steps_)); };

  const AdamScale adam = fast_adam_scale(task, has_proteins, cells, blocks);
  peak_rate_ = options.lr.value_or(adam.rate);
  first_rate_ = peak_rate_ / 30;
  rate_warmup_steps_ = options.n_steps_lr_warmup.value_or(std::min<Index>(30, steps_ / 10));
  rate_fall_steps_ = part(0.3 * (1 + largeness(cells)));
  epsilon_ = options.eps.value_or(adam.epsilon);
  beta2_ = 0.99;

  if (options.n_steps_kl_warmup > 0 || options.n_epochs_kl_warmup) return warm_up_kl_as_asked(options);
  // A low weight keeps the proteins from setting the panels apart, and only then does the adversary act.
  if (task == Task::model && has_proteins && steps_ >= 10) {
    kl_hold_steps_ = part(0.5 * largeness(cells));
    kl_warmup_steps_ = part(0.8) - kl_hold_steps_;
    return;
  }
  min_kl_weight_ = std::max(min_kl_weight_, early_kl_share(cells) * max_kl_weight_);
  if (min_kl_weight_ == max_kl_weight_ || steps_ < 10) return;
  kl_hold_steps_ = part(std::lerp(0.2, 0.7, largeness(cells)));
  kl_warmup_steps_ = std::min(part(0.2), steps_ - 1 - kl_hold_steps_);
}

}  // namespace syncyte
