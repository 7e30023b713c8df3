// From a recipe to trained weights.
#include "run.hpp"

#include <malloc.h>
#include <cmath>

#include "informed_start.hpp"
#include "outputs/latent_file.hpp"
#include "outputs/output_file.hpp"
#include "outputs/watching.hpp"
#include "schedule_choice.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/io/h5ad_writer.hpp"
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
  dataset.warn_of_mixed_values(reporter);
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

// Takes over what a run that is resumed has settled: its schedule and its K, whatever the ranks are now, and
// its rules for labels.
void follow_former_run(const Identity& former, TrainRequest& request, const Recipe& recipe,
                       const Communicator& world) {
  agree(world, [&] {
    require_same(identify_command(request, recipe), former, request.out);
    request.training.blocks_per_step = std::stoll(former.at("--blocks-per-step"));
  });
  const bool was_fast = former.at("--schedule") == name_of(ScheduleKind::fast);
  request.training.schedule = was_fast ? ScheduleKind::fast : ScheduleKind::scvi_tools;
  request.data.known.follow_former_rules = former.at(label_rules_entry) == "former";
}

void confirm_finished(const FinishedRun& finished, Identity now, const TrainRequest& request,
                      const Communicator& world, Reporter& reporter) {
  now.erase(split_entry);
  agree(world, [&] { require_same(now, finished.identity, request.out); });
  reporter.say(fmt::format("The run in {} is finished; there is nothing to resume.", printable(request.out)));
  if (finished.unmet_options.empty()) return;
  reporter.warn(
      fmt::format("It was trained with another {}, and stays as it is. To train it anew, give --overwrite in "
                  "place of --resume.",
                  list_names(finished.unmet_options)));
}

// All that latent.h5ad takes from the inputs goes into it now, since they may not last as long as the
// training.
void start_latent_file(RunDirectory& out, const Dataset& dataset, const RunStart& start, const Recipe& recipe,
                       const Communicator& world, Reporter& reporter) {
  out.start_output(world);
  on_first_rank(world, [&] {
    Hdf5Node root = create_h5ad(out.pending("latent.h5ad"));
    lay_out_latent_file(root, dataset, start.model.options, reporter);
    if (recipe.lay_out) recipe.lay_out(root, start, reporter);
    root.close();
  });
  malloc_trim(0);
}

void start_state(const Run& run, const std::optional<Checkpoint>& checkpoint, TrainingState& state) {
  if (checkpoint) {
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

// The slots of the cells that this rank trains and validates on.
std::array<Range, 2> used_slots(const Run& run) {
  return run.data.split().slots_of_rank(run.cluster.world.rank(), run.cluster.world.size());
}

}  // namespace

Index most_own_blocks(const Run& run) {
  const Communicator& world = run.cluster.world;
  return std::max<Index>(1, run.data.split().strata_of_rank(world.rank(), world.size()).size());
}

void for_each_used_block(const Run& run, const std::function<void(CellList)>& visit) {
  run.data.split().for_each_block(used_slots(run), run.data.max_block_cells(), visit);
}

std::vector<Index> first_used_block(const Run& run) {
  const auto [validating, training] = used_slots(run);
  const Index block_cells = run.data.max_block_cells();
  std::vector<Index> cells;
  run.data.split().for_each_block({(validating.empty() ? training : validating).piece(0, block_cells)},
                                  block_cells,
                                  [&](CellList block) { cells.assign(block.begin(), block.end()); });
  return cells;
}

namespace {

void load_and_fit(TrainRequest request, const Recipe& recipe, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  agree(world, [&] {
    check(request.model);
    check(request.training);
  });
  ThreadTeam team(choose_threads(request.running, cluster));
  InputWatch& watch = *recipe.watch;
  for (const auto* files : {&std::as_const(request.inputs), &recipe.other_inputs}) {
    for (const std::string& file : *files) watch.protect(file);
  }
  watch.protect(request.running.config);
  RunDirectory out(request.out, watch, request.running, world);
  warn_of_misleading_name(out.path(), OutputKind::folder, reporter);

  std::optional<FinishedRun> finished;
  std::optional<Checkpoint> checkpoint;
  if (request.running.resume && out.is_finished()) {
    finished = read_finished_run(out.path(), request.training, world);
  } else if (request.running.resume) {
    checkpoint = find_checkpoint(out.path(), world, reporter);
  }
  if (finished) follow_former_run(finished->identity, request, recipe, world);
  if (checkpoint) follow_former_run(checkpoint->identity, request, recipe, world);
  const std::optional<std::string> slowing_option = choose_schedule(request);
  const bool is_fast = request.training.schedule == ScheduleKind::fast;
  Compute compute(request.running, request.model, !request.data.size_factor_key.empty(), cluster, reporter);

  set_phase("loading");
  const std::filesystem::path scratch = choose_scratch(request.running, out.path(), cluster);
  const DataContext context{cluster, team, reporter, scratch, request.running.max_memory, recipe.watch};
  const Dataset dataset(request.inputs, request.data, context);
  const RunStart start = recipe.start(dataset, context);
  out.require_not_read(watch, world);
  const CellColumns& columns = start.columns;
  ParameterLayout layout = start.layout;
  if (!request.training.blocks_per_step) {
    const bool fills_gpus = is_fast && compute.engine() == EngineKind::cuda && start.task == Task::model;
    request.training.blocks_per_step =
        world.size() *
        (fills_gpus ? blocks_per_gpu(request.training, layout.data, dataset.n_cells(), world.size()) : 1);
  }
  const bool has_nothing_to_train = layout.is_frozen({0, layout.n_weights / panel_width, panel_width});
  if (!request.training.max_epochs && (!is_fast || has_nothing_to_train))
    request.training.max_epochs = start.default_epochs;
  on_first_rank(world, [&] {
    // A model that is too large for the memory is better refused for that.
    if (!finished && layout.n_weights < available_memory_bytes() / 32)
      require_room(out.path(), least_output_bytes(layout, dataset.n_cells()), "--out");
  });
  const TrainingData data(
      {request, dataset, columns, layout, compute.engine(), scratch, compute.gpu().info().has_value()},
      cluster, team, reporter);
  Store store(columns, data.rows());
  // The batches that a model knows already keep their prior.
  LibraryPrior prior =
      measure_library_prior(data, !request.data.train_cells.empty(), store, layout, world, team);
  std::ranges::copy(start.model.library_prior.log_means, prior.log_means.begin());
  std::ranges::copy(start.model.library_prior.log_variances, prior.log_variances.begin());
  if (!finished) start_latent_file(out, dataset, start, recipe, world, reporter);
  const DataIdentity data_identity = dataset.identify(data.rows().totals(), team, reporter);
  finish_reading(watch, world);
  out.require_not_read(watch, world);

  Identity identity = identify_command(request, recipe);
  identity.merge(identify_data(data, dataset, data_identity, columns, store, world, team));
  if (checkpoint) agree(world, [&] { require_same(identity, checkpoint->identity, out.path()); });
  identity.merge(identify_results(data_identity));
  identity.insert(start.of_results.begin(), start.of_results.end());
  identity[label_rules_entry] = request.data.known.follow_former_rules ? "former" : "present";
  if (finished) return confirm_finished(*finished, identity, request, world, reporter);

  Shortcuts shortcuts =
      is_fast ? choose_shortcuts(data, layout, compute.engine(), store, world, team) : Shortcuts();
  if (shortcuts.genes) layout.gene_places = shortcuts.genes->places();
  const double load_seconds = since_start.seconds();
  report_data(request, dataset, data, load_seconds, reporter);

  const Run run{request, cluster, team,   reporter, since_start, compute, out,           scratch,  dataset,
                recipe,  start,   layout, data,     store,       prior,   data_identity, identity, shortcuts};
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

}  // namespace

void run_recipe(const TrainRequest& given, const Recipe& recipe, const Cluster& cluster, Reporter& reporter) {
  while_reading(*recipe.watch, cluster.world, [&] { load_and_fit(given, recipe, cluster, reporter); });
}

}  // namespace syncyte
