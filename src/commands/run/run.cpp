#include "commands/run/run.hpp"

#include <malloc.h>

#include "commands/run/results.hpp"
#include "commands/run/resuming.hpp"
#include "core/text.hpp"
#include "io/write/h5ad_writer.hpp"
#include "job/output_file.hpp"
#include "job/watching.hpp"
#include "parallel/agreement.hpp"
#include "parallel/watchdog.hpp"
#include "training/fit/schedule_choice.hpp"
#include "training/run/latent_file.hpp"

namespace syncyte {
namespace {

void report_data(const TrainRequest& request, const Dataset& dataset, const CellColumns& columns,
                 const LoadedAtlas& atlas, double seconds, Reporter& reporter) {
  const Rows& rows = atlas.rows();
  // By Placement.
  constexpr std::array where{"", "They take", "They are divided among the nodes, and take",
                             "They stay on disk, and take"};
  reporter.say(fmt::format(
      "Loaded {} x {} ({}) in {}. {} {} on each node.", counted(dataset.n_cells(), "cell"),
      counted(std::ssize(dataset.gene_names()), "gene"), counted(rows.totals().nonzeros, "nonzero count"),
      format_duration(seconds), where.at(static_cast<std::size_t>(atlas.plan().placement)),
      format_bytes(rows.node_bytes())));
  if (const ProteinStore& proteins = columns.proteins; proteins.n_proteins() > 0)
    reporter.say(fmt::format("Their {} {} on each node.",
                             counted(proteins.n_proteins(), "protein takes", "proteins take"),
                             format_bytes(proteins.bytes())));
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
        with_commas(rows.totals().fractional), counted(rows.totals().nonzeros, "nonzero count"),
        dataset.matrix().label()));
  }
}

// With three checkpoints, as there are while one is written. obs is not counted: it may be of any size, and
// the point is to catch a disk that is all but full.
void require_room_for_output(const RunDirectory& out, const NetworkPlan& plan, Index n_cells) {
  // A model that is too large for the memory is better refused for that.
  if (plan.n_weights >= available_memory_bytes() / 32) return;
  const Index floats = n_cells * plan.options.n_latent + 9 * plan.n_weights;
  require_room(out.path(), floats * static_cast<Index>(sizeof(float)), "--out");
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

void load_and_fit(TrainRequest request, const Recipe& recipe, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  agree(world, [&] { check(request); });
  adopt_model_defaults(request);
  ThreadTeam team(choose_threads(request.running, cluster));
  InputWatch& watch = *recipe.watch;
  for (const auto* files : {&std::as_const(request.inputs), &recipe.other_inputs}) {
    for (const std::string& file : *files) watch.protect(file);
  }
  watch.protect(request.running.config);
  RunDirectory out(request.out, watch, request.running, world);
  warn_of_misleading_name(out.path(), OutputKind::folder, reporter);

  const FormerRun former(out, request, recipe, world, reporter);
  const std::optional<std::string> slowing_option = choose_schedule(request);
  Compute compute(request.running, request.model, !request.data.size_factor_key.empty(), cluster, reporter);
  compute.suit_schedule(request.training.schedule);

  set_phase("loading");
  const std::filesystem::path scratch = choose_scratch(request.running, out.path(), cluster);
  const DataContext context{cluster, team, reporter, scratch, request.running.max_memory, recipe.watch};
  const Dataset dataset(request.inputs, request.data, context, recipe.part);
  const RunStart start = recipe.start(dataset, context);
  out.require_not_read(watch, world);
  settle_steps(request.training, start, compute.engine(), dataset.n_cells(), team.size(), world);
  adopt_habits(request, start, dataset.n_cells());
  if (!former.is_finished())
    on_first_rank(world, [&] { require_room_for_output(out, start.layout, dataset.n_cells()); });
  const LoadedAtlas atlas({request, dataset, start.columns.bytes(), start.layout, compute.engine(), scratch,
                           compute.gpu().info().has_value()},
                          cluster, team, reporter);
  const AtlasView view(atlas, {request.training, start.columns, dataset.training_marks()}, cluster);
  if (!former.is_finished()) start_latent_file(out, dataset, start, recipe, world, reporter);
  DataIdentity data_identity = dataset.identify(atlas.rows().totals(), team, reporter);
  data_identity.counts += start.columns.proteins.digest();
  finish_reading(watch, world);
  out.require_not_read(watch, world);

  Identity identity = identify_command(request, recipe);
  identity.merge(identify_data(view, dataset, data_identity, start.columns, world, team));
  former.require_same_training(identity);
  identity.merge(identify_results(data_identity));
  identity.insert(start.of_results.begin(), start.of_results.end());
  identity[label_rules_entry] = request.data.known.follow_former_rules ? "former" : "present";
  if (former.is_finished()) return former.confirm_finished(identity, reporter);

  Fit fit({request.training, request.running, view, start, compute, cluster, team, reporter, since_start});
  RunRecord record{.request = request,
                   .recipe = recipe,
                   .dataset = dataset,
                   .columns = start.columns,
                   .view = view,
                   .fit = fit,
                   .identity = identity,
                   .compute = compute,
                   .threads = team.size(),
                   .load_seconds = since_start.seconds()};
  report_data(request, dataset, start.columns, atlas, record.load_seconds, reporter);
  if (const auto& checkpoint = former.checkpoint()) {
    fit.resume(*checkpoint);
  } else {
    out.remove_checkpoints(world);
    fit.start();
  }
  if (slowing_option) fit.offer_fast_schedule(*slowing_option);
  fit.train([&] { save_checkpoint(out.path(), identity, fit.layout(), fit.state(), world); });
  // The inputs are done with, so nothing that is read from now on is watched with them.
  const DataContext afterwards{cluster, team, reporter, scratch, request.running.max_memory};
  write_results({out, start, data_identity, afterwards, since_start}, record);
}

}  // namespace

void run_recipe(const TrainRequest& given, const Recipe& recipe, const Cluster& cluster, Reporter& reporter) {
  while_reading(*recipe.watch, cluster.world, [&] { load_and_fit(given, recipe, cluster, reporter); });
}

}  // namespace syncyte
