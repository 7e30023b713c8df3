#include "training/fit/schedule_choice.hpp"

#include <cmath>

#include "core/text.hpp"
#include "network/description.hpp"

namespace syncyte {

std::optional<std::string> choose_schedule(TrainRequest& request) {
  if (request.training.schedule != ScheduleKind::automatic) return std::nullopt;
  std::optional<std::string> option = option_of_schedule(request.training, request.named);
  request.training.schedule = option ? ScheduleKind::scvi_tools : ScheduleKind::fast;
  return option;
}

void adopt_model_defaults(TrainRequest& request) {
  const Description& model = description_of(request.model);
  request.data.takes_proteins = model.takes_proteins;
  TrainRequest chosen = request;
  choose_schedule(chosen);
  if (model.habits && chosen.training.schedule == ScheduleKind::scvi_tools &&
      request.training.batch_size == TrainingOptions().batch_size && !request.named.contains("batch-size"))
    request.training.batch_size = model.habits->batch_size;
}

void adopt_habits(TrainRequest& request, const RunStart& start, Index n_cells) {
  const auto& habits = description_of(request.model).habits;
  TrainingOptions& options = request.training;
  if (!habits || options.schedule == ScheduleKind::fast) return;
  const auto blocks = static_cast<double>(options.blocks_per_step.value_or(1));
  if (!options.lr) options.lr = habits->lr * std::min(4.0, std::sqrt(blocks));
  if (!options.n_steps_kl_warmup && !options.n_epochs_kl_warmup &&
      (options.max_epochs || !is_past_scvi_epochs(n_cells))) {
    // Lightning counts the adversary's update as a step too.
    const double counted_steps = start.layout.options.has_adversary ? 2 : 1;
    options.n_steps_kl_warmup =
        std::max<Index>(1, std::llround(habits->kl_warmup_steps_per_cell * static_cast<double>(n_cells) /
                                        (counted_steps * blocks)));
  }
  if (options.train_size == 1.0) return;
  options.early_stopping = options.early_stopping || !request.named.contains("early-stopping");
  options.reduce_lr_on_plateau =
      options.reduce_lr_on_plateau || !request.named.contains("reduce-lr-on-plateau");
}

// Quality sets the first two limits: see docs/explanation/quality.md. Past the other two, a GPU is
// no faster, or may have no room.
Index blocks_per_gpu(const TrainingOptions& options, const DataShape& shape, Index n_cells, int n_gpus) {
  constexpr Index atlas_cells_per_step_cell = 1950;
  constexpr Index most_cells_in_step = 8192;
  constexpr Index most_cells_on_gpu = 4096;
  constexpr Index most_counts_on_gpu = 1 << 25;
  const Index cells = std::min({std::min(n_cells / atlas_cells_per_step_cell, most_cells_in_step) / n_gpus,
                                most_cells_on_gpu, most_counts_on_gpu / shape.n_genes});
  return std::max<Index>(1, cells / options.batch_size);
}

void settle_steps(TrainingOptions& options, const RunStart& start, EngineKind engine, Index n_cells,
                  int n_threads, const Communicator& ranks) {
  const int n_ranks = ranks.size();
  const auto fewest_threads = ranks.combine<Index>(n_threads, Combine::min);
  const ParameterLayout& layout = start.layout;
  const bool is_fast = options.schedule == ScheduleKind::fast;
  if (!options.blocks_per_step) {
    Index on_each = 1;
    if (is_fast && engine == EngineKind::cuda && start.task == Task::model)
      on_each = blocks_per_gpu(options, layout.data, n_cells, n_ranks);
    if (is_fast && engine == EngineKind::cpu) on_each = blocks_at_once(static_cast<int>(fewest_threads));
    options.blocks_per_step = n_ranks * on_each;
  }
  const bool has_nothing_to_train = layout.is_frozen({0, layout.n_weights / panel_width, panel_width});
  if (!options.max_epochs && (!is_fast || has_nothing_to_train)) options.max_epochs = start.default_epochs;
}

}  // namespace syncyte
