// From a recipe to trained weights.
#include "run.hpp"

#include <cmath>

#include "informed_start.hpp"
#include "schedule_choice.hpp"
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

// With three checkpoints, as there are while one is written. obs is not counted: it may be of any size, and
// the point is to catch a disk that is all but full.
Index least_output_bytes(const ParameterLayout& layout, Index n_cells) {
  return static_cast<Index>(sizeof(float)) * (n_cells * layout.options.n_latent + 9 * layout.n_weights);
}

Identity identify_command(const TrainRequest& request, const Recipe& recipe) {
  Identity identity = identify_options(request);
  identity.insert(recipe.options.begin(), recipe.options.end());
  identity.try_emplace(starting_model_entry, "none");
  identity["the command"] = recipe.command;
  return identity;
}

// The checkpoint to go on from, if there is one. Its schedule and its K are the run's, whatever the ranks are
// now.
std::optional<Checkpoint> checkpoint_to_resume(TrainRequest& request, const Recipe& recipe,
                                               const Communicator& world, Reporter& reporter) {
  if (!request.running.resume) return std::nullopt;
  std::optional<Checkpoint> checkpoint = find_checkpoint(request.out, world, reporter);
  if (!checkpoint) return std::nullopt;
  agree(world, [&] { require_same(identify_command(request, recipe), checkpoint->identity, request.out); });
  request.training.blocks_per_step = std::stoll(checkpoint->identity.at("--blocks-per-step"));
  const bool was_fast = checkpoint->identity.at("--schedule") == name_of(ScheduleKind::fast);
  request.training.schedule = was_fast ? ScheduleKind::fast : ScheduleKind::scvi_tools;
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
    if (run.shortcuts.profile) inform_start(run.layout, *run.shortcuts.profile, first.weights);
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
  const std::optional<std::string> slowing_option = choose_schedule(request);
  const bool is_fast = request.training.schedule == ScheduleKind::fast;
  Compute compute(request.running, request.model, !request.data.size_factor_key.empty(), cluster, reporter);

  set_phase("loading");
  const std::filesystem::path scratch = choose_scratch(request.running, out.path(), cluster);
  const DataContext context{cluster, team, reporter, scratch, request.running.max_memory};
  const Dataset dataset(request.inputs, request.data, context);
  const RunStart start = recipe.start(dataset, context);
  const CellColumns& columns = start.columns;
  ParameterLayout layout = start.layout;
  const bool has_nothing_to_train = layout.is_frozen({0, layout.n_weights / panel_width, panel_width});
  if (!request.training.max_epochs && (!is_fast || has_nothing_to_train))
    request.training.max_epochs = start.default_epochs;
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
  Shortcuts shortcuts =
      is_fast ? choose_shortcuts(data, layout, compute.engine(), store, world, team) : Shortcuts();
  if (shortcuts.genes) layout.gene_places = shortcuts.genes->places();
  const double load_seconds = since_start.seconds();
  report_data(request, dataset, data, load_seconds, reporter);

  const Run run{request, cluster, team,   reporter, since_start, compute, out,      scratch,  dataset,
                recipe,  start,   layout, data,     store,       prior,   identity, shortcuts};
  TrainingState state(cluster, layout, request.training.early_stopping);
  start_state(run, checkpoint, state);
  SamplerOptions sampling = data.sampler_options();
  sampling.most_validation_cells = shortcuts.most_validation_cells;
  Sampler sampler(data.split(), sampling);
  const Schedule schedule = plan_schedule(run, request.training, sampler);
  if (slowing_option) offer_fast_schedule(run, *slowing_option, sampler);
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
                   .share_of_genes = shortcuts.genes ? shortcuts.genes->mean_chance() : 1,
                   .threads = team.size(),
                   .load_seconds = load_seconds};
  if (!state.progress.finished) fit(run, sampler, schedule, state, record);
  write_results(run, state, record);
}

}  // namespace syncyte
