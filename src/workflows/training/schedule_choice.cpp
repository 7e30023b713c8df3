#include "schedule_choice.hpp"

#include "syncyte/core/text.hpp"

namespace syncyte {

std::optional<std::string> choose_schedule(TrainRequest& request) {
  if (request.training.schedule != ScheduleKind::automatic) return std::nullopt;
  std::optional<std::string> option = option_of_schedule(request.training, request.named);
  request.training.schedule = option ? ScheduleKind::scvi_tools : ScheduleKind::fast;
  return option;
}

// Quality sets the first two limits; docs/fast-schedule.md has the measurements. Past the other two, a GPU is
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

Schedule plan_schedule(const Run& run, const TrainingOptions& options, const Sampler& sampler) {
  const Split& split = run.data.split();
  return {options, split.training().end, sampler.steps_per_epoch(), split.n_strata(), run.start.task};
}

void offer_fast_schedule(const Run& run, const std::string& option, const Sampler& sampler) {
  const TrainingOptions alone{.batch_size = run.request.training.batch_size, .schedule = ScheduleKind::fast};
  const Schedule fast = plan_schedule(run, alone, sampler);
  run.reporter.say(
      fmt::format("With {}, the schedule is scvi-tools'. The fast one would take {} at a learning rate of "
                  "{:.3g}: leave out "
                  "the options of length, rate and KL weight, or add --schedule fast to fit it to them.",
                  option, counted(fast.steps(), "step"), fast.peak_learning_rate()));
}

}  // namespace syncyte
