#include "training/fit/fit.hpp"

#include <cmath>

#include "core/text.hpp"
#include "training/data/background_prior.hpp"
#include "training/data/library_prior.hpp"
#include "training/fit/informed_start.hpp"
#include "training/fit/trainer.hpp"

namespace syncyte {
namespace {

// The batches that a model knows already keep theirs.
LibraryPrior prior_for(const Fit::Setup& setup) {
  LibraryPrior prior = measure_library_prior(setup.view, setup.start.layout, setup.group.world, setup.team);
  const LibraryPrior& known = setup.start.model.library_prior;
  std::ranges::copy(known.log_means, prior.log_means.begin());
  std::ranges::copy(known.log_variances, prior.log_variances.begin());
  return prior;
}

void start_proteins(const Fit::Setup& setup, const NetworkPlan& plan, std::span<float> weights) {
  const auto* const proteins = plan.find<op::ScoreProteins>();
  if (proteins == nullptr) return;
  const std::optional<bool> is_empirical = setup.options.empirical_protein_background_prior;
  const bool is_informed = setup.options.schedule == ScheduleKind::fast && setup.start.starts_afresh();
  if (is_informed)
    inform_proteins(*proteins, measure_levels(setup.start.columns, setup.options.seed, setup.team), weights);
  const bool has_new_batch = setup.start.first_new_batch < plan.data.n_categories[batch_column];
  if (!has_new_batch || !is_empirical.value_or(!is_informed && proteins->n_proteins() > 10)) return;
  const std::vector<BackgroundPrior> priors =
      measure_background(setup.start.columns, setup.options.seed, setup.team);
  const auto& [theta, efficiency, means, log_scales] = proteins->tables;
  for (Index batch = setup.start.first_new_batch; batch < std::ssize(priors); ++batch) {
    for (Index p = 0; p < proteins->n_proteins(); ++p) {
      weights[means.at(batch, p)] = static_cast<float>(priors[batch].mean);
      weights[log_scales.at(batch, p)] = static_cast<float>(std::log(priors[batch].scale));
    }
  }
}

Shortcuts shortcuts_for(const Fit::Setup& setup) {
  if (setup.options.schedule != ScheduleKind::fast || setup.start.layout.data.n_genes == 0) return {};
  return choose_shortcuts(setup.view, setup.start.layout, setup.compute.engine(), setup.group.world,
                          setup.team);
}

SamplerOptions sampling_for(const AtlasView& view, const Shortcuts& shortcuts) {
  SamplerOptions options = view.sampler_options();
  options.most_validation_cells = shortcuts.most_validation_cells;
  return options;
}

}  // namespace

Fit::Fit(const Setup& setup)
    : setup_(setup),
      prior_(prior_for(setup)),
      shortcuts_(shortcuts_for(setup)),
      layout_(setup.start.layout),
      state_(setup.group, layout_, setup.options.early_stopping && setup.options.monitoring.keeps_best),
      sampler_(setup.view.split(), sampling_for(setup.view, shortcuts_)),
      schedule_(plan_schedule(setup.options)) {
  if (shortcuts_.genes) layout_.gene_places = shortcuts_.genes->places();
}

Schedule Fit::plan_schedule(const TrainingOptions& options) const {
  const Split& split = setup_.view.split();
  return {options,          split.training().end, sampler_.steps_per_epoch(),
          split.n_strata(), setup_.start.task,    setup_.start.layout.data.n_proteins > 0};
}

void Fit::start() {
  const Snapshot& first = state_.last.view();
  const std::vector<Tensor>& given = setup_.start.model.tensors;
  if (setup_.group.node.is_first()) {
    // No saved model has an adversary.
    if (given.empty() || layout_.options.has_adversary) {
      initialize_weights(layout_, setup_.options.seed, first.weights);
      initialize_statistics(layout_, first.statistics);
    }
    overlay_tensors(layout_, given, first.weights, first.statistics);
    start_proteins(setup_, layout_, first.weights);
    if (setup_.start.starts_afresh() && shortcuts_.profile)
      inform_start(layout_, *shortcuts_.profile, first.weights);
  }
  state_.last.publish();
}

void Fit::resume(const Checkpoint& checkpoint) {
  restore(checkpoint, layout_, state_, setup_.group);
  setup_.reporter.say(state_.progress.finished
                          ? "The training was finished; writing the results."
                          : fmt::format("Resuming after step {}.", with_commas(state_.progress.steps)));
}

void Fit::offer_fast_schedule(const std::string& option) const {
  const Schedule fast =
      plan_schedule({.batch_size = setup_.options.batch_size, .schedule = ScheduleKind::fast});
  setup_.reporter.say(
      fmt::format("With {}, the schedule is scvi-tools'. The fast one would take {} at a learning rate of "
                  "{:.3g}. To use it, leave out the options for epochs, learning rate and KL weight, or keep "
                  "them and add --schedule fast.",
                  option, counted(fast.steps(), "step"), fast.peak_learning_rate()));
}

void Fit::report_plan() const {
  const Split& split = setup_.view.split();
  const Cluster& cluster = setup_.group;
  Reporter& reporter = setup_.reporter;
  const std::string minibatches = counted(split.n_strata(), "minibatch", "minibatches");
  reporter.say(
      fmt::format("Training on {} and validating on {}. Each step has {} of up to {}. Using the {}: {} on "
                  "{}, with {} each.",
                  counted(split.training().size(), "cell"), with_commas(split.validation().size()),
                  minibatches, counted(setup_.options.batch_size, "cell"), setup_.compute.describe(),
                  counted(cluster.world.size(), "rank"), counted(cluster.n_nodes(), "node"),
                  counted(setup_.team.size(), "thread")));
  reporter.say(fmt::format("Schedule{}: {}.{}", schedule_.is_fast() ? " (fast)" : "", schedule_.describe(),
                           shortcuts_.describe()));
  if (split.n_strata() < cluster.world.size()) {
    reporter.warn(fmt::format(
        "With {} in each step, only {} of the {} ranks train. Run fewer ranks, with more threads.",
        minibatches, split.n_strata(), cluster.world.size()));
  }
  if (const auto advice = schedule_.too_few_steps()) reporter.warn(*advice);
  const TrainingOptions& options = setup_.options;
  if (split.validation().empty() &&
      ((options.early_stopping && !options.monitoring.stopping.is_of_training) ||
       options.reduce_lr_on_plateau)) {
    reporter.warn(
        "No cell is left to validate on, so there is no early stopping and no reduction of the learning "
        "rate.");
  }
}

std::optional<LabelledSampler> Fit::sample_labels() const {
  if (!setup_.start.labels) return std::nullopt;
  LabelledSampler sampler(setup_.view.split(), setup_.view.sampler_options(), *setup_.start.labels);
  const Index alone = setup_.group.world.combine(sampler.n_alone(), Combine::sum);
  if (setup_.group.world.combine(sampler.n_labelled(), Combine::sum) == alone) {
    setup_.reporter.warn(
        "Too few labelled cells train for their labels to count. Label more cells, or give a smaller "
        "--blocks-per-step.");
  } else if (alone > 0) {
    setup_.reporter.warn(fmt::format(
        "{} no other to share a minibatch with, and cannot count. Give a smaller --blocks-per-step.",
        counted(alone, "labelled cell has", "labelled cells have")));
  }
  return sampler;
}

void Fit::train(const std::function<void()>& save_checkpoint) {
  if (state_.progress.finished) return;
  const AtlasView& view = setup_.view;
  const RunStart& start = setup_.start;
  const LearnerSetup setup{layout_,
                           prior_,
                           view.cells(),
                           view.max_block_cells(),
                           view.most_own_blocks(),
                           setup_.team,
                           start.mode,
                           static_cast<float>(setup_.options.gradient_clip_val.value_or(0)),
                           [&](const auto& visit) { view.for_each_used_block(visit); },
                           view.split().shuffle()};
  const std::unique_ptr<Learner> learner = setup_.compute.make_learner(setup, state_.last.view(), sampler_);
  report_plan();
  const auto save = [&] {
    if (state_.progress.finished) {
      memory_ = memory_use();
      learner_facts_ = learner->facts();
    }
    save_checkpoint();
  };
  std::optional<LabelledSampler> labelled = sample_labels();
  Trainer({setup_.options, setup_.running, schedule_, view, sampler_, *learner, start.mode, state_, save,
           [&] { setup_.compute.check_again(*learner, setup, state_.last.view(), sampler_); },
           setup_.since_start, setup_.group, setup_.reporter, labelled ? &*labelled : nullptr,
           start.classification_ratio, shortcuts_.genes ? &*shortcuts_.genes : nullptr,
           shortcuts_.classes_per_cell, layout_.frozen_statistics})
      .run();
  const TrainingProgress& result = state_.progress;
  const Index epochs = divide_up(std::ssize(result.history), schedule_.rounds_per_epoch());
  setup_.reporter.say(
      fmt::format("Trained {} in {}, at {} cells/s.",
                  schedule_.is_fast() ? counted(result.steps, "step") : counted(epochs, "epoch"),
                  format_duration(result.seconds), with_commas(std::llround(result.cells / result.seconds))));
}

std::unique_ptr<Engine> Fit::make_engine() const {
  const AtlasView& view = setup_.view;
  const Snapshot& now = state_.last.view();
  return setup_.compute.make_engine(
      {layout_, prior_, now.weights, now.statistics, view.cells(), view.max_block_cells(), setup_.team},
      view.most_own_blocks(), view.first_used_block());
}

Model Fit::model() const {
  Model model = setup_.start.model;
  model.library_prior = prior_;
  model.tensors = to_tensors(layout_, state_.last.view().weights, state_.last.view().statistics);
  if (layout_.options.has_adversary) model.tensors = needed_tensors(model.layout(), model.tensors);
  return model;
}

}  // namespace syncyte
