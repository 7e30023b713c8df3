#include "syncyte/optimizer/schedule.hpp"

#include <fmt/format.h>

#include <cmath>

#include "syncyte/core/text.hpp"

namespace syncyte {
namespace {

// scvi-tools' defaults.
constexpr double base_rate = 1e-3;
constexpr Index default_kl_warmup_epochs = 400;

// docs/training.md has the measurements behind these.
constexpr double max_rate = 1.6e-2;
constexpr Index max_rate_warmup_steps = 50;
constexpr Index atlas_epochs = 10;

// Halves round to even, as in Python.
Index scvi_epochs(Index n_cells) {
  return std::clamp<Index>(std::llrint(8e6 / static_cast<double>(n_cells)), 1, 400);
}

double share(Index part, Index whole) {
  return std::min(1.0, static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

Schedule::Schedule(const TrainingOptions& options, Index n_cells, Index steps_per_epoch,
                   Index blocks_per_step)
    : steps_per_epoch_(steps_per_epoch),
      blocks_per_step_(blocks_per_step),
      first_rate_(options.lr.value_or(base_rate)),
      peak_rate_(options.lr.value_or(std::min(max_rate, base_rate * static_cast<double>(blocks_per_step)))),
      min_kl_weight_(options.min_kl_weight),
      max_kl_weight_(options.max_kl_weight) {
  // scvi-tools' rule would give a large atlas one epoch, all of it at KL weight 0.
  const bool any_given = options.max_epochs || options.n_epochs_kl_warmup || options.n_steps_kl_warmup;
  const bool is_atlas = !any_given && scvi_epochs(n_cells) < atlas_epochs;
  steps_ = steps_per_epoch * (is_atlas ? atlas_epochs : options.max_epochs.value_or(scvi_epochs(n_cells)));
  steps_ = std::min(steps_, options.max_steps.value_or(steps_));

  if (is_atlas) {
    kl_warmup_steps_ = steps_ / 2;
  } else if (options.n_steps_kl_warmup > 0) {
    kl_warmup_steps_ = *options.n_steps_kl_warmup;
  } else {
    kl_warmup_epochs_ = options.n_epochs_kl_warmup.value_or(default_kl_warmup_epochs);
  }
  if (peak_rate_ > first_rate_) rate_warmup_steps_ = std::min(max_rate_warmup_steps, steps_ / 10);
}

double Schedule::learning_rate(Index step) const {
  return rate_warmup_steps_ == 0 ? peak_rate_
                                 : std::lerp(first_rate_, peak_rate_, share(step, rate_warmup_steps_));
}

double Schedule::kl_weight(Index step) const {
  double progress = 1;
  if (kl_warmup_steps_ > 0) progress = share(step, kl_warmup_steps_);
  if (kl_warmup_epochs_ > 0) progress = share(step / steps_per_epoch_, kl_warmup_epochs_);
  return std::lerp(min_kl_weight_, max_kl_weight_, progress);
}

std::optional<std::string> Schedule::too_few_steps() const {
  if (blocks_per_step_ <= 2 || steps_ >= 1000) return std::nullopt;
  return fmt::format("With {} blocks a step, this run takes only {}.", blocks_per_step_,
                     counted(steps_, "step"));
}

std::string Schedule::describe() const {
  std::string text = fmt::format("{} of {}", counted(epochs(), "epoch"), counted(steps_per_epoch_, "step"));
  if (steps_ % steps_per_epoch_ != 0) text += fmt::format(", ending after step {}", with_commas(steps_));
  text += fmt::format("; learning rate {:.3g}", peak_rate_);
  if (rate_warmup_steps_ > 0) text += fmt::format(", reached in {}", counted(rate_warmup_steps_, "step"));
  if (kl_warmup_steps_ == 0 && kl_warmup_epochs_ == 0)
    return text + fmt::format("; KL weight {:.3g}", max_kl_weight_);
  return text + fmt::format("; KL weight from {:.3g} to a final {:.3g} (warm-up of {})", min_kl_weight_,
                            final_kl_weight(),
                            kl_warmup_steps_ > 0 ? counted(kl_warmup_steps_, "step")
                                                 : counted(kl_warmup_epochs_, "epoch"));
}

}  // namespace syncyte
