// The training of a run: its learner, and what is said before and after.
#include <cmath>

#include "checkpoint.hpp"
#include "run.hpp"
#include "syncyte/core/text.hpp"
#include "trainer.hpp"

namespace syncyte {
namespace {

void report_plan(const Run& run, const Schedule& schedule) {
  const TrainRequest& request = run.request;
  const Split& split = run.data.split();
  const Cluster& cluster = run.cluster;
  Reporter& reporter = run.reporter;
  reporter.say(fmt::format("Training on {}, validating on {}: {} of up to {} a step, {}, {} on {}, {} each.",
                           counted(split.training().size(), "cell"), with_commas(split.validation().size()),
                           counted(split.n_strata(), "block"), counted(request.training.batch_size, "cell"),
                           run.compute.describe(), counted(cluster.world.size(), "rank"),
                           counted(cluster.n_nodes(), "node"), counted(run.team.size(), "thread")));
  reporter.say(fmt::format("Schedule{}: {}.{}", schedule.is_fast() ? " (fast)" : "", schedule.describe(),
                           run.shortcuts.describe()));
  if (split.n_strata() < cluster.world.size()) {
    reporter.warn(
        fmt::format("With {} a step, only {} of the {} ranks train. Run fewer ranks, with more threads.",
                    counted(split.n_strata(), "block"), split.n_strata(), cluster.world.size()));
  }
  if (const auto advice = schedule.too_few_steps()) reporter.warn(*advice);
  if (split.validation().empty() &&
      (request.training.early_stopping || request.training.reduce_lr_on_plateau)) {
    reporter.warn(
        "No cell is left to validate on, so there is no early stopping and no reduction of the learning "
        "rate.");
  }
}

std::optional<LabelledSampler> sample_labels(const Run& run) {
  if (!run.start.labels) return std::nullopt;
  LabelledSampler sampler(run.data.split(), run.data.sampler_options(), *run.start.labels);
  const Index alone = run.cluster.world.combine(sampler.n_alone(), Combine::sum);
  if (run.cluster.world.combine(sampler.n_labelled(), Combine::sum) == alone) {
    run.reporter.warn(
        "Too few labelled cells train for their labels to count. Label more cells, or give a smaller "
        "--blocks-per-step.");
  } else if (alone > 0) {
    run.reporter.warn(
        fmt::format("{} no other to share a block with, and cannot count. Give a smaller --blocks-per-step.",
                    counted(alone, "labelled cell has", "labelled cells have")));
  }
  return sampler;
}

}  // namespace

void fit(const Run& run, Sampler& sampler, const Schedule& schedule, TrainingState& state,
         RunRecord& record) {
  const Communicator& world = run.cluster.world;
  const TrainingOptions& options = run.request.training;
  const LearnerSetup setup{run.layout,
                           run.prior,
                           run.store,
                           run.data.max_block_cells(),
                           most_own_blocks(run),
                           run.team,
                           run.start.mode,
                           static_cast<float>(options.gradient_clip_val.value_or(0)),
                           [&](const auto& visit) { for_each_used_block(run, visit); },
                           run.data.split().shuffle()};
  const std::unique_ptr<Learner> learner = run.compute.make_learner(setup, state.last.view(), sampler);
  report_plan(run, schedule);
  const auto save = [&] {
    if (state.progress.finished) {
      record.after_training = memory_use();
      record.learner = learner->facts();
    }
    save_checkpoint(run.out.path(), run.identity, run.layout, state, world);
  };
  std::optional<LabelledSampler> labelled = sample_labels(run);
  Trainer({options, run.request.running, schedule, run.data, sampler, *learner, setup.mode, state, save,
           [&] { run.compute.check_again(*learner, setup, state.last.view(), sampler); }, run.since_start,
           run.cluster, run.reporter, labelled ? &*labelled : nullptr, run.start.classification_ratio,
           run.shortcuts.genes ? &*run.shortcuts.genes : nullptr, run.shortcuts.classes_per_cell})
      .run();
  const TrainingProgress& result = state.progress;
  const Index epochs = divide_up(std::ssize(result.history), schedule.rounds_per_epoch());
  run.reporter.say(fmt::format("Trained {} in {}, at {} cells/s.",
                               schedule.is_fast() ? counted(result.steps, "step") : counted(epochs, "epoch"),
                               format_duration(result.seconds),
                               with_commas(std::llround(result.cells / result.seconds))));
}

}  // namespace syncyte
