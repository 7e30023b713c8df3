#include "commands/sweep/sweep.hpp"

#include "atlas/counts/held_counts.hpp"
#include "commands/sweep/model_queue.hpp"
#include "core/text.hpp"
#include "job/watching.hpp"
#include "parallel/signals.hpp"
#include "parallel/watchdog.hpp"
#include "training/data/loaded_atlas.hpp"
#include "training/fit/schedule_choice.hpp"
#include "training/run/run_directory.hpp"
#include "training/state/checkpoint.hpp"

namespace syncyte {
namespace {

void check_sweep(const SweepRequest& request, int n_ranks) {
  const TrainRequest& common = request.variants[0].request;
  if (!common.init_from.empty()) refuse("--sweep and --split-by train new models. Leave out --init-from.");
  if (common.running.placement == Placement::shard || common.running.placement == Placement::stream)
    refuse("--sweep and --split-by need all the counts on every node. Leave out --placement.");
  require_between("--ranks-per-model", request.ranks_per_model.value_or(1), 1, n_ranks);
  for (const SweepVariant& variant : request.variants) {
    check(variant.request);
    TrainRequest settled = variant.request;
    adopt_model_defaults(settled);
    check_data_options(settled.data);
  }
}

bool each_chooses_genes(const SweepRequest& request) {
  const DataOptions& data = request.variants[0].request.data;
  const bool varies_cells =
      !request.split_by.empty() || std::ranges::count(request.options, "train-cells") > 0;
  return request.varies_genes || (varies_cells && (data.n_top_genes || data.min_cells));
}

// With every gene that any model may choose.
DataOptions options_of_whole(const SweepRequest& request) {
  TrainRequest common = request.variants[0].request;
  adopt_model_defaults(common);
  DataOptions& data = common.data;
  if (!request.split_by.empty()) data.later_keys.emplace_back("--split-by", request.split_by);
  if (!each_chooses_genes(request)) return data;
  data.n_top_genes = data.min_cells = std::nullopt;
  data.hvg_batch_key = data.gene_mask = data.gene_list = data.include_genes = data.exclude_genes = "";
  return data;
}

CellGroups load_parts(const std::string& column, const Dataset& whole, const DataContext& context) {
  if (column.empty()) return {};
  agree(context.cluster.world, [&] { whole.obs().type(column, "--split-by"); });
  CellGroups parts = load_groups(whole.obs(), column, "--split-by", Missing::allowed, context.cluster);
  whole.obs().close();
  if (parts.n_missing > 0)
    context.reporter.warn(fmt::format("{} no value in column {}, and no model.",
                                      counted(parts.n_missing, "cell has", "cells have"), in_quotes(column)));
  return parts;
}

void require_no_former_run(const std::filesystem::path& folder, const RunOptions& running) {
  for (const char* const file : {"runs.csv", "run.json", checkpoint_names[0]}) {
    std::error_code unseen;
    if (!running.resume && !running.overwrite && std::filesystem::exists(folder / file, unseen))
      refuse("{} already holds a run. Give --resume to go on, --overwrite to start again, or another --out.",
             printable(folder.string()));
  }
}

void conclude(std::span<const ListedModel> models, std::span<const ModelOutcome> outcomes,
              const Communicator& world) {
  std::vector<std::string> failed;
  for (std::size_t i = 0; i < models.size(); ++i) {
    if (outcomes[i].status == ModelOutcome::Status::failed) failed.push_back(models[i].name);
  }
  const Index n_left = std::ranges::count(outcomes, ModelOutcome::Status::unfinished, &ModelOutcome::status);
  const auto signal = static_cast<int>(world.combine<Index>(stop_signal(), Combine::max));
  if (n_left > 0)
    throw Stopped(fmt::format("Stopped by {}, with {} unfinished. Add --resume to go on.",
                              signal == 0 ? "--max-time" : signal_name(signal), counted(n_left, "model")),
                  signal);
  if (failed.empty()) return;
  throw AgreedError(
      fmt::format("{} of the {} failed, and runs.csv has the reasons: {}.", with_commas(std::ssize(failed)),
                  counted(std::ssize(models), "model"), list_names(failed)),
      false);
}

void load_and_train(const SweepRequest& request, const std::shared_ptr<InputWatch>& watch,
                    const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  const TrainRequest& common = request.variants[0].request;
  RunOptions running = common.running;
  running.report = false;
  ThreadTeam team(choose_threads(running, cluster));
  for (const std::string& file : common.inputs) watch->protect(file);
  on_first_rank(world, [&] {
    require_no_model_in(common.out);
    require_no_former_run(common.out, running);
  });
  RunDirectory out(common.out, *watch, running, world, {{"runs.csv"}, {}});

  set_phase("loading");
  const DataContext context{
      cluster, team, reporter, choose_scratch(running, out.path(), cluster), running.max_memory, watch};
  const Dataset whole(common.inputs, options_of_whole(request), context);
  const CellGroups parts = load_parts(request.split_by, whole, context);
  std::vector<ListedModel> models;
  agree(world, [&] {
    for (const SweepVariant& variant : request.variants) require_columns(whole.obs(), variant.request.data);
    models = list_models(request, parts, whole);
    for (const ListedModel& model : models) require_no_former_run(model.request.out, running);
  });
  out.require_not_read(*watch, world);
  const std::unique_ptr<Rows> rows = hold_counts(
      whole, running, "Give the job more memory, or train each model alone, which can stream them.", context);
  reporter.say(fmt::format("Loaded {} x {} in {}. They take {} on each node.",
                           counted(whole.n_cells(), "cell"), counted(std::ssize(whole.gene_names()), "gene"),
                           format_duration(since_start.seconds()), format_bytes(rows->node_bytes())));
  whole.warn_of_mixed_values(reporter);

  const HeldCounts counts{*rows, whole.obs().selection(), whole.genes().places,
                          std::ssize(whole.gene_names())};
  const HeldPart part{.whole = whole,
                      .counts = counts,
                      .codes = parts.codes.values(),
                      .chooses_genes = each_chooses_genes(request)};
  const std::vector<ModelOutcome> outcomes =
      work_through({request, models, part, *watch, team.size(), since_start}, cluster, reporter);
  out.start_output(world);
  on_first_rank(world,
                [&] { write_text_file(out.pending("runs.csv"), runs_csv(request, models, outcomes)); });
  out.commit(world, "", reporter);
  conclude(models, outcomes, world);
  reporter.say(fmt::format("Wrote {}: a folder for each model, and runs.csv.", printable(common.out)));
}

}  // namespace

void train_many(const SweepRequest& request, const Cluster& cluster, Reporter& reporter) {
  agree(cluster.world, [&] { check_sweep(request, cluster.world.size()); });
  const auto watch = std::make_shared<InputWatch>();
  while_reading(*watch, cluster.world, [&] { load_and_train(request, watch, cluster, reporter); });
}

}  // namespace syncyte
