// From a recipe to trained weights.
#include "run.hpp"

#include <cmath>

#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/parallel/watchdog.hpp"

namespace syncyte {
namespace {

void report_data(const TrainRequest& request, const Dataset& dataset, const TrainingData& data,
                 double seconds, Reporter& reporter) {
  const Rows& rows = data.rows();
  reporter.say(fmt::format(
      "Loaded {} x {} ({}) in {}: placement {}, {} on each node.", counted(dataset.n_cells(), "cell"),
      counted(std::ssize(dataset.gene_names()), "gene"), counted(rows.totals().nonzeros, "nonzero"),
      format_duration(seconds), name_of(data.plan().placement), format_bytes(rows.node_bytes())));
  if (const Index empty = std::ssize(rows.empty_slots()); empty > 0) {
    reporter.warn(fmt::format(
        "{} no counts in the model's genes: left out of training, still embedded, and marked \"unused\" in "
        "obs[\"split\"].",
        counted(empty, "cell has", "cells have")));
  }
  if (rows.totals().fractional > 0 && request.model.gene_likelihood != Likelihood::normal) {
    reporter.warn(fmt::format(
        "{} of the {} are not whole numbers. That is expected after removing ambient RNA; otherwise check "
        "that {} holds raw counts.",
        with_commas(rows.totals().fractional), counted(rows.totals().nonzeros, "nonzero"),
        dataset.matrix().label()));
  }
}

void report_plan(const TrainRequest& request, const Compute& compute, const Split& split,
                 const Schedule& schedule, const Cluster& cluster, int threads, Reporter& reporter) {
  reporter.say(fmt::format("Training on {}, validating on {}: {} of up to {} a step, {}, {} on {}, {} each.",
                           counted(split.training().size(), "cell"), with_commas(split.validation().size()),
                           counted(split.n_strata(), "block"), counted(request.training.batch_size, "cell"),
                           compute.describe(), counted(cluster.world.size(), "rank"),
                           counted(cluster.n_nodes(), "node"), counted(threads, "thread")));
  reporter.say(fmt::format("Schedule: {}.", schedule.describe()));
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

// With three checkpoints, as there are while one is written. obs is not counted: it may be of any size, and
// the point is to catch a disk that is all but full.
Index least_output_bytes(const ParameterLayout& layout, Index n_cells) {
  return static_cast<Index>(sizeof(float)) * (n_cells * layout.options.n_latent + 9 * layout.n_weights);
}

Identity identify_command(const TrainRequest& request, const Recipe& recipe) {
  Identity identity = identify_options(request);
  identity.insert(recipe.options.begin(), recipe.options.end());
  identity["the command"] = recipe.command;
  return identity;
}

// The checkpoint to go on from, if there is one. Its K is the run's, whatever the ranks are now.
std::optional<Checkpoint> checkpoint_to_resume(TrainRequest& request, const Recipe& recipe,
                                               const Communicator& world, Reporter& reporter) {
  if (!request.running.resume) return std::nullopt;
  std::optional<Checkpoint> checkpoint = find_checkpoint(request.out, world, reporter);
  if (!checkpoint) return std::nullopt;
  agree(world, [&] { require_same(identify_command(request, recipe), checkpoint->identity, request.out); });
  request.training.blocks_per_step = std::stoll(checkpoint->identity.at("--blocks-per-step"));
  return checkpoint;
}

void start_state(const Run& run, const std::optional<Checkpoint>& checkpoint, TrainingState& state) {
  if (checkpoint) {
    agree(run.cluster.world, [&] { require_same(run.identity, checkpoint->identity, run.out.path()); });
    restore(*checkpoint, run.layout, state, run.cluster);
    return run.reporter.say(state.progress.finished
                                ? "The training was finished; writing the results."
                                : fmt::format("Resuming after step {}.", with_commas(state.progress.steps)));
  }
  run.out.remove_checkpoints(run.cluster.world);
  const Snapshot& first = state.last.view();
  if (run.cluster.node.is_first() && run.start.model.tensors.empty()) {
    initialize_weights(run.layout, run.request.training.seed, first.weights);
    initialize_statistics(run.layout, first.statistics);
  } else if (run.cluster.node.is_first()) {
    from_tensors(run.layout, run.start.model.tensors, first.weights, first.statistics);
  }
  state.last.publish();
}

std::vector<Index> cells_in_slots(const Split& split, Range slots) {
  std::vector<Index> cells(slots.size());
  for (Index i = 0; i < slots.size(); ++i) cells[i] = split.cell_in_slot(slots.begin + i);
  return cells;
}

// The slots of the cells that this rank trains and validates on.
std::array<Range, 2> used_slots(const Run& run) {
  return run.data.split().slots_of_rank(run.cluster.world.rank(), run.cluster.world.size());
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

void fit(const Run& run, Sampler& sampler, const Schedule& schedule, TrainingState& state,
         RunRecord& record) {
  const Communicator& world = run.cluster.world;
  const TrainingOptions& options = run.request.training;
  const LearnerSetup setup{
      run.layout,
      run.prior,
      run.store,
      run.data.max_block_cells(),
      std::max<Index>(1, run.data.split().strata_of_rank(world.rank(), world.size()).size()),
      run.team,
      run.start.mode,
      static_cast<float>(options.gradient_clip_val.value_or(0)),
      [&](const auto& visit) { for_each_used_block(run, visit); }};
  const std::unique_ptr<Learner> learner = run.compute.make_learner(setup, state.last.view(), sampler);
  report_plan(run.request, run.compute, run.data.split(), schedule, run.cluster, run.team.size(),
              run.reporter);
  const auto save = [&] {
    if (state.progress.finished) {
      record.after_training = memory_use();
      record.learner = learner->facts();
    }
    save_checkpoint(run.out.path(), run.identity, run.layout, state, world);
  };
  std::optional<LabelledSampler> labelled = sample_labels(run);
  Trainer({options, run.request.running, schedule, run.data, sampler, *learner, setup.mode, state, save,
           run.since_start, run.cluster, run.reporter, labelled ? &*labelled : nullptr,
           run.start.classification_ratio})
      .run();
  const TrainingProgress& result = state.progress;
  run.reporter.say(fmt::format("Trained {} in {}, at {} cells/s.",
                               counted(std::ssize(result.history), "epoch"), format_duration(result.seconds),
                               with_commas(std::llround(result.cells / result.seconds))));
}

}  // namespace

void for_each_used_block(const Run& run, const std::function<void(CellList)>& visit) {
  const Index block_cells = run.data.max_block_cells();
  for (const Range slots : used_slots(run)) {
    for (Index i = 0; i < slots.pieces(block_cells); ++i)
      visit(cells_in_slots(run.data.split(), slots.piece(i, block_cells)));
  }
}

std::vector<Index> first_used_block(const Run& run) {
  const auto [validating, training] = used_slots(run);
  return cells_in_slots(run.data.split(),
                        (validating.empty() ? training : validating).piece(0, run.data.max_block_cells()));
}

void run_recipe(const TrainRequest& given, const Recipe& recipe, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  TrainRequest request = given;
  agree(world, [&] {
    check(request.model);
    check(request.training);
  });
  ThreadTeam team(choose_threads(request.running, cluster));
  std::vector<std::string> files_read = request.inputs;
  files_read.insert(files_read.end(), recipe.other_inputs.begin(), recipe.other_inputs.end());
  RunDirectory out(request.out, files_read, request.running, world);
  if (request.running.resume && out.is_finished()) {
    Identity identity = identify_command(request, recipe);
    identity.merge(identify_inputs(request.inputs));
    on_first_rank(world, [&] { require_same(identity, read_identity(out.path() / "run.json"), out.path()); });
    return reporter.say(
        fmt::format("The run in {} is finished; there is nothing to resume.", printable(request.out)));
  }
  const std::optional<Checkpoint> checkpoint = checkpoint_to_resume(request, recipe, world, reporter);
  request.training.blocks_per_step = request.training.blocks_per_step.value_or(world.size());
  Compute compute(request.running, request.model, !request.data.size_factor_key.empty(), cluster, reporter);

  set_phase("loading");
  const std::filesystem::path scratch = choose_scratch(request.running, out.path(), cluster);
  const DataContext context{cluster, team, reporter, scratch, request.running.max_memory};
  const Dataset dataset(request.inputs, request.data, context);
  const RunStart start = recipe.start(dataset, context);
  const CellColumns& columns = start.columns;
  const ParameterLayout& layout = start.layout;
  if (!request.training.max_epochs) request.training.max_epochs = start.default_epochs;
  on_first_rank(world, [&] {
    // A model that is too large for the memory is better refused for that.
    if (layout.n_weights < available_memory_bytes() / 32)
      require_room(out.path(), least_output_bytes(layout, dataset.n_cells()), "--out");
  });
  const TrainingData data({request, dataset, columns, layout, compute.engine(), scratch}, cluster, team,
                          reporter);
  Store store(columns, data.rows());
  // The batches that a model knows already keep their prior.
  LibraryPrior prior =
      measure_library_prior(data, !request.data.train_cells.empty(), store, layout, world, team);
  std::ranges::copy(start.model.library_prior.log_means, prior.log_means.begin());
  std::ranges::copy(start.model.library_prior.log_variances, prior.log_variances.begin());
  Identity identity = identify_command(request, recipe);
  identity.merge(identify_data(data, columns, store, world, team));
  const double load_seconds = since_start.seconds();
  report_data(request, dataset, data, load_seconds, reporter);

  const Run run{request, cluster, team,  reporter, since_start, compute, out,   scratch,
                dataset, recipe,  start, layout,   data,        store,   prior, identity};
  TrainingState state(cluster, layout, request.training.early_stopping);
  start_state(run, checkpoint, state);
  Sampler sampler(data.split(), data.sampler_options());
  const Schedule schedule(request.training, data.split().training().end, sampler.steps_per_epoch(),
                          data.split().n_strata());
  RunRecord record{.request = request,
                   .recipe = recipe,
                   .dataset = dataset,
                   .columns = columns,
                   .data = data,
                   .schedule = schedule,
                   .result = state.progress,
                   .identity = identity,
                   .compute = compute,
                   .n_weights = layout.n_weights,
                   .threads = team.size(),
                   .load_seconds = load_seconds};
  if (!state.progress.finished) fit(run, sampler, schedule, state, record);
  write_results(run, state, record);
}

}  // namespace syncyte
