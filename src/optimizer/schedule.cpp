#include "optimizer/schedule.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/text.hpp"

namespace syncyte {
namespace {

// scvi-tools' defaults.
constexpr double base_rate = 1e-3;
constexpr double base_epsilon = 0.01;  // so large that the scale of the loss matters
constexpr Index default_kl_warmup_epochs = 400;

// docs/explanation/training.md has the reasons for these.
constexpr double rate_exponent = 1.2;
constexpr double max_rate = 0.032;
constexpr double min_epsilon = 1e-3;
constexpr Index max_rate_warmup_steps = 50;
constexpr Index atlas_epochs = 10;
constexpr Index steps_needed_per_block = 25;
constexpr Index most_steps_needed = 1000;

double default_rate(Index blocks) {
  return std::min(max_rate, base_rate * std::pow(blocks, rate_exponent));
}

// The mean of more blocks' gradients is smaller, and a fixed epsilon would damp it more.
double default_epsilon(Index blocks) {
  return std::max(min_epsilon, base_epsilon / static_cast<double>(blocks));
}

double share(Index part, Index whole) {
  return std::min(1.0, static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

// Halves round to even, as in Python.
Index scvi_epochs(Index n_cells) {
  return std::clamp<Index>(std::llrint(8e6 / static_cast<double>(n_cells)), 1, 400);
}

bool is_past_scvi_epochs(Index n_cells) {
  return scvi_epochs(n_cells) < atlas_epochs;
}

Schedule::Schedule(const TrainingOptions& options, Index n_cells, Index steps_per_epoch,
                   Index blocks_per_step, Task task, bool has_proteins)
    : is_fast_(options.schedule == ScheduleKind::fast),
      steps_per_epoch_(steps_per_epoch),
      blocks_per_step_(blocks_per_step),
      min_kl_weight_(options.min_kl_weight),
      max_kl_weight_(options.max_kl_weight) {
  if (is_fast_) {
    plan_fast(options, n_cells, task, has_proteins);
  } else {
    plan_as_scvi_tools(options, n_cells);
  }
}

void Schedule::plan_as_scvi_tools(const TrainingOptions& options, Index n_cells) {
  first_rate_ = base_rate;
  peak_rate_ = options.lr.value_or(default_rate(blocks_per_step_));
  epsilon_ = options.eps.value_or(options.lr ? base_epsilon : default_epsilon(blocks_per_step_));

  // scvi-tools' rule would give a large atlas one epoch, all of it at KL weight 0.
  const bool any_given = options.max_epochs || options.n_epochs_kl_warmup || options.n_steps_kl_warmup;
  const bool is_atlas = !any_given && is_past_scvi_epochs(n_cells);
  steps_ = steps_per_epoch_ * (is_atlas ? atlas_epochs : options.max_epochs.value_or(scvi_epochs(n_cells)));
  steps_ = std::min(steps_, options.max_steps.value_or(steps_));

  if (is_atlas) {
    kl_warmup_steps_ = steps_ / 2;
  } else {
    warm_up_kl_as_asked(options);
  }
  if (peak_rate_ > base_rate) {
    rate_warmup_steps_ =
        options.n_steps_lr_warmup.value_or(options.lr ? 0 : std::min(max_rate_warmup_steps, steps_ / 10));
  }
}

void Schedule::warm_up_kl_as_asked(const TrainingOptions& options) {
  if (options.n_steps_kl_warmup > 0) {
    kl_warmup_steps_ = options.n_steps_kl_warmup.value();
  } else {
    kl_warmup_epochs_ = options.n_epochs_kl_warmup.value_or(default_kl_warmup_epochs);
  }
}

double Schedule::learning_rate(Index step) const {
  const double rate = rate_warmup_steps_ == 0
                          ? peak_rate_
                          : std::lerp(first_rate_, peak_rate_, share(step, rate_warmup_steps_));
  return rate_fall_steps_ == 0 ? rate : rate * share(steps_ - step, rate_fall_steps_);
}

double Schedule::adversary_rate(double rate) const {
  return is_fast_ ? rate : base_rate;
}

Index Schedule::end_of_round(Index round) const {
  const Index first = round / rounds_per_epoch_ * steps_per_epoch_;
  const Range epoch{first, first + steps_per_epoch_};
  return std::min(steps_, epoch.part(round % rounds_per_epoch_, rounds_per_epoch_).end);
}

double Schedule::kl_weight(Index step) const {
  double progress = 1;
  if (kl_warmup_steps_ > 0) progress = share(std::max<Index>(0, step - kl_hold_steps_), kl_warmup_steps_);
  if (kl_warmup_epochs_ > 0) progress = share(step / steps_per_epoch_, kl_warmup_epochs_);
  return std::lerp(min_kl_weight_, max_kl_weight_, progress);
}

std::optional<std::string> Schedule::too_few_steps() const {
  Index enough = std::min(most_steps_needed, steps_needed_per_block * blocks_per_step_);
  if (is_fast_) enough = std::min(enough, own_steps_);
  if (blocks_per_step_ <= 2 || steps_ >= enough) return std::nullopt;
  return fmt::format(
      "With {} minibatches in each step, this run takes only {}, and may mix batches less well than with "
      "one. "
      "Train for {} or more, or run fewer ranks with more threads.",
      blocks_per_step_, counted(steps_, "step"), counted(divide_up(enough, steps_per_epoch_), "epoch"));
}

std::string Schedule::describe() const {
  std::string text = fmt::format("{} of {}", counted(epochs(), "epoch"), counted(steps_per_epoch_, "step"));
  if (steps_ % steps_per_epoch_ != 0) text += fmt::format(", ending after step {}", with_commas(steps_));
  text += fmt::format("; learning rate {:.3g}", peak_rate_);
  if (rate_warmup_steps_ > 0) text += fmt::format(", reached in {}", counted(rate_warmup_steps_, "step"));
  if (rate_fall_steps_ > 0)
    text += fmt::format(", falling to 0 over the last {}", with_commas(rate_fall_steps_));
  if (kl_warmup_steps_ == 0 && kl_warmup_epochs_ == 0)
    return text + fmt::format("; KL weight {:.3g}", max_kl_weight_);
  if (kl_hold_steps_ > 0) {
    return text + fmt::format("; KL weight {:.3g} up to step {}, then rising to {:.3g}", min_kl_weight_,
                              with_commas(kl_hold_steps_), final_kl_weight());
  }
  return text + fmt::format("; KL weight from {:.3g} to a final {:.3g} (warm-up of {})", min_kl_weight_,
                            final_kl_weight(),
                            kl_warmup_steps_ > 0 ? counted(kl_warmup_steps_, "step")
                                                 : counted(kl_warmup_epochs_, "epoch"));
}

}  // namespace syncyte
