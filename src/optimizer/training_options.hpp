#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>

#include "core/enum_names.hpp"
#include "core/range.hpp"
#include "optimizer/monitoring.hpp"

namespace syncyte {

enum class ScheduleKind : std::uint8_t { automatic, fast, scvi_tools };
constexpr auto names_of(ScheduleKind /*tag*/) {
  return std::array{"auto", "fast", "scvi-tools"};
}

// The names and defaults are scvi-tools'. An empty optional is an option that the user did not give.
struct TrainingOptions {
  std::optional<Index> max_epochs;
  std::optional<Index> max_steps;
  Index batch_size = 128;
  std::optional<Index> blocks_per_step;  // by default the number of ranks
  std::optional<double> train_size;
  std::optional<double> lr;
  std::optional<Index> n_steps_lr_warmup;
  double weight_decay = 1e-6;
  std::optional<double> eps;
  std::optional<double> gradient_clip_val;
  std::optional<Index> n_epochs_kl_warmup;
  std::optional<Index> n_steps_kl_warmup;
  double min_kl_weight = 0;
  double max_kl_weight = 1;
  bool early_stopping = false;
  Index early_stopping_patience = 45;
  double early_stopping_min_delta = 0;
  bool reduce_lr_on_plateau = false;
  double lr_factor = 0.6;
  Index lr_patience = 30;
  Index seed = 0;
  ScheduleKind schedule = ScheduleKind::automatic;
  // These two are totalVI's.
  std::optional<bool> adversarial_classifier;              // by default, if some cells lack some proteins
  std::optional<bool> empirical_protein_background_prior;  // by default, with over 10 proteins
  // No command has these, so `fields` leaves them out.
  Monitoring monitoring;
  bool drop_last = false;
  std::optional<Index> validation_slots;  // as in SplitOptions

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("max_epochs", self.max_epochs);
    visit("max_steps", self.max_steps);
    visit("batch_size", self.batch_size);
    visit("blocks_per_step", self.blocks_per_step);
    visit("train_size", self.train_size);
    visit("lr", self.lr);
    visit("n_steps_lr_warmup", self.n_steps_lr_warmup);
    visit("weight_decay", self.weight_decay);
    visit("eps", self.eps);
    visit("gradient_clip_val", self.gradient_clip_val);
    visit("n_epochs_kl_warmup", self.n_epochs_kl_warmup);
    visit("n_steps_kl_warmup", self.n_steps_kl_warmup);
    visit("min_kl_weight", self.min_kl_weight);
    visit("max_kl_weight", self.max_kl_weight);
    visit("early_stopping", self.early_stopping);
    visit("early_stopping_patience", self.early_stopping_patience);
    visit("early_stopping_min_delta", self.early_stopping_min_delta);
    visit("reduce_lr_on_plateau", self.reduce_lr_on_plateau);
    visit("lr_factor", self.lr_factor);
    visit("lr_patience", self.lr_patience);
    visit("seed", self.seed);
    visit("schedule", self.schedule);
    visit("adversarial_classifier", self.adversarial_classifier);
    visit("empirical_protein_background_prior", self.empirical_protein_background_prior);
  }
};

// Refuses values that are out of range or contradict one another.
void check(const TrainingOptions& options);

// The first option that shapes the schedule and was `named` by the user or is not at its default, such as
// "--max-epochs". With one, `automatic` means scvi-tools' schedule, for which such options are written.
std::optional<std::string> option_of_schedule(const TrainingOptions& options,
                                              const std::set<std::string>& named = {});

}  // namespace syncyte
