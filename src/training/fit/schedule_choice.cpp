#include "training/fit/schedule_choice.hpp"

#include "core/text.hpp"

namespace syncyte {

std::optional<std::string> choose_schedule(TrainRequest& request) {
  if (request.training.schedule != ScheduleKind::automatic) return std::nullopt;
  std::optional<std::string> option = option_of_schedule(request.training, request.named);
  request.training.schedule = option ? ScheduleKind::scvi_tools : ScheduleKind::fast;
  return option;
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
                  int n_ranks) {
  const ParameterLayout& layout = start.layout;
  const bool is_fast = options.schedule == ScheduleKind::fast;
  if (!options.blocks_per_step) {
    const bool fills_gpus = is_fast && engine == EngineKind::cuda && start.task == Task::model;
    options.blocks_per_step =
        n_ranks * (fills_gpus ? blocks_per_gpu(options, layout.data, n_cells, n_ranks) : 1);
  }
  const bool has_nothing_to_train = layout.is_frozen({0, layout.n_weights / panel_width, panel_width});
  if (!options.max_epochs && (!is_fast || has_nothing_to_train)) options.max_epochs = start.default_epochs;
}

}  // namespace syncyte
