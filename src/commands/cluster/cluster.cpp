#include "commands/cluster/cluster.hpp"

#include <malloc.h>

#include "commands/cluster/cluster_record.hpp"
#include "commands/cluster/graph_file.hpp"
#include "io/write/h5ad_writer.hpp"
#include "job/output_file.hpp"
#include "job/watching.hpp"
#include "parallel/watchdog.hpp"
#include "report/cluster_page.hpp"
#include "report/page_frame.hpp"
#include "training/run/record_parts.hpp"
#include "training/run/run_directory.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

constexpr Index most_resolutions = 32;
// The program, its libraries and its buffers.
constexpr Index cluster_rank_bytes = 48 << 20;

// A run's folder stands for its latent.h5ad.
std::string latent_file_of(const ClusterRequest& request, const Communicator& world) {
  std::string file = request.latent;
  on_first_rank(world, [&] {
    std::error_code unseen;
    const auto has = [&](const fs::path& folder, const char* name) {
      return fs::exists(folder / name, unseen);
    };
    require_no_model_in(request.out);
    if (has(file, "latent.h5ad")) {
      file = fs::path(file) / "latent.h5ad";
    } else if (has(file, "checkpoint.h5")) {
      refuse("{} holds an unfinished run. Finish it first, with --resume.", printable(file));
    }
  });
  return world.broadcast(file);
}

void require_clusterable(const ClusterRequest& request, const Dataset& dataset) {
  const Inputs& inputs = dataset.inputs();
  if (inputs.size() > 1)
    refuse("{} stands for {}, and syncyte cluster takes one. Put their cells in one file with syncyte embed.",
           printable(request.latent), inputs.name());
  if (dataset.n_cells() < request.graph.n_neighbors) {
    refuse("{} has {}, fewer than the {} of --n-neighbors. Give {}.", inputs.name(),
           counted(dataset.n_cells(), "cell"), request.graph.n_neighbors,
           dataset.n_cells() < 2 ? "more cells" : "a lower --n-neighbors");
  }
}

// Returns what a node needs.
Index plan_graph_memory(const ClusterRequest& request, Index n_cells, Index width, const Cluster& cluster) {
  const Index need = graph_bytes(n_cells, width, request.graph) + cluster.node.size() * cluster_rank_bytes;
  const Index budget = memory_budget(request.running, cluster, 0);
  agree(cluster.world, [&] {
    if (need <= budget) return;
    refuse(
        "Clustering {} in {} with {} needs {} on a node, and {}. Give the job more memory, or a lower "
        "--n-neighbors.",
        counted(n_cells, "cell"), counted(width, "dimension"),
        counted(request.graph.n_neighbors, "neighbour"), format_bytes(need),
        budget == request.running.max_memory ? "--max-memory allows " + format_bytes(budget)
                                             : format_bytes(budget) + " is available");
  });
  return need;
}

// Those of --batch-key, or else of the run that gave the latent, or else of a column called "batch".
CellGroups load_batches(const ClusterRequest& request, const Obs& obs, const Cluster& cluster) {
  std::string key = request.data.batch_key;
  if (key.empty()) {
    key = batch_key_of_run(request.latent, cluster.world);
    if (!obs.can_read(key)) key = "batch";
    if (!obs.can_read(key) ||
        (obs.type(key, "").values == ValueType::float64 && !obs.type(key, "").categorical))
      return {};
  }
  return load_groups(obs, key, "--batch-key", Missing::allowed, cluster);
}

void start_cluster_file(RunDirectory& out, const ClusterOptions& options, const Dataset& dataset,
                        const InputEmbedding& embedding, const DataContext& context) {
  out.start_output(context.cluster.world);
  on_first_rank(context.cluster.world, [&] {
    require_room(out.path(), dataset.n_cells() * (4 * embedding.width() + 20 * options.n_neighbors), "--out");
    Hdf5Node root = create_h5ad(out.pending("latent.h5ad"));
    dataset.write_obs(root, context.reporter);
    dataset.write_var(root, false);
    embedding.copy_all(add_dictionary(root, "obsm"), options.umap ? "X_umap" : "", context.reporter);
    root.close();
  });
  malloc_trim(0);
}

// Makes the report and run.json, and gives all the files their names.
void finish_clustering(RunDirectory& out, Json& facts, const CellGroups& batches, const GraphJob& job,
                       int threads) {
  const Communicator& world = job.cluster.world;
  const Stopwatch watch;
  facts.update(job_json(job.cluster, threads));
  std::string page;
  on_first_rank(world, [&] {
    const auto note_times = [&] {
      facts["report_seconds"] = watch.seconds();
      facts["total_seconds"] = job.since_start.seconds();
    };
    note_times();
    try {
      set_phase("the making of the report");
      if (job.request.running.report)
        page = page_around(cluster_page(facts, out.pending("latent.h5ad"), batches, job.request.graph.seed));
    } catch (const std::exception& error) {
      job.reporter.warn(fmt::format("The report could not be made: {}", error.what()));
    }
    note_times();
    write_text_file(out.pending("run.json"), json_text(facts, 2) + '\n');
  });
  out.commit(world, page, job.reporter);
  job.reporter.say(fmt::format("Wrote {}: {}latent.h5ad (for scanpy) and run.json.",
                               printable(out.path().string()),
                               out.has_report() ? "report.html (for a browser), " : ""));
}

void load_and_cluster(const ClusterRequest& request, const std::shared_ptr<InputWatch>& watch,
                      const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  std::vector<double> resolutions;
  agree(world, [&] { resolutions = checked_resolutions(request.graph); });
  ThreadTeam team(choose_threads(request.running, cluster));
  const std::string input = latent_file_of(request, world);
  for (const std::string& file : {input, request.running.config}) watch->protect(file);
  RunDirectory out(request.out, *watch, request.running, world,
                   {{"latent.h5ad", "run.json"}, {graph_checkpoint_name}});
  warn_of_misleading_name(out.path(), OutputKind::folder, reporter);
  const bool is_finished = request.running.resume && out.is_finished();

  set_phase("loading");
  const DataContext context{cluster,
                            team,
                            reporter,
                            choose_scratch(request.running, out.path(), cluster),
                            request.running.max_memory,
                            watch};
  DataOptions data = request.data;
  data.only_describes = data.ignores_counts = true;
  const Dataset dataset({input}, data, context);
  out.require_not_read(*watch, world);
  const InputEmbedding embedding(dataset, request.graph.use_rep, world);
  agree(world, [&] { require_clusterable(request, dataset); });
  const Index planned_bytes = plan_graph_memory(request, dataset.n_cells(), embedding.width(), cluster);
  std::optional<Restriction> restriction;
  if (!request.graph.restrict_to.empty()) restriction.emplace(dataset.obs(), request.graph, cluster);
  const CellGroups batches = load_batches(request, dataset.obs(), cluster);
  SharedArray<float> values = embedding.load(cluster);
  Identities identities;
  on_first_rank(world, [&] { identities = embedding.identities(); });
  if (!is_finished) start_cluster_file(out, request.graph, dataset, embedding, context);
  const Identity identity =
      identify_clustering(request.graph, values.values(), embedding.width(), restriction);
  Identity of_results = identify_results(dataset.identify(0));
  of_results.erase("the identity of the data");
  of_results.insert(identity.begin(), identity.end());
  finish_reading(*watch, world);
  dataset.inputs().close();
  if (is_finished) {
    read_record(out.path(), world, [&](const Json& record) {
      require_same(of_results, record.at("identity").get<Identity>(), out.path());
    });
    return reporter.say(
        fmt::format("The run in {} is finished; there is nothing to resume.", printable(request.out)));
  }

  const double load_seconds = since_start.seconds();
  reporter.say(fmt::format("Loaded {} of {} in {}, in {}. The work takes up to {} on each node.",
                           printable(embedding.name()), counted(dataset.n_cells(), "cell"),
                           counted(embedding.width(), "dimension"), format_duration(load_seconds),
                           format_bytes(planned_bytes)));
  if (!request.running.resume) out.remove_checkpoints(world);
  Crew crew(cluster.node, cluster, team);
  const GraphJob job{request, resolutions, restriction, identity, cluster, crew, reporter, since_start};
  Json facts;
  {
    const GraphResults results = run_graph_stages(job, std::move(values), embedding.width());
    set_phase("the writing of the results");
    const Stopwatch writing;
    agree(world, [&] {
      if (cluster.node_index == 0)
        add_graph_results(out.pending("latent.h5ad"), job, results, embedding.name());
    });
    on_first_rank(world, [&] {
      record_identities(out.pending("latent.h5ad"), identities);
      facts = cluster_json(job, results, embedding);
      facts.update({{"batch_key", option_json(batches.column.key)},
                    {"node_planned_bytes", planned_bytes},
                    {"load_seconds", load_seconds},
                    {"output_seconds", writing.seconds()},
                    {"identity", of_results}});
    });
  }
  finish_clustering(out, facts, batches, job, team.size());
}

}  // namespace

std::vector<double> checked_resolutions(const ClusterOptions& options) {
  require_between("--n-neighbors", options.n_neighbors, 2, 500);
  require_between("--seed", options.seed, 0, std::numeric_limits<Index>::max());
  require_between("--min-dist", options.min_dist, 0, 1);
  require_between("The number of values of --resolution", std::ssize(options.resolution), 1,
                  most_resolutions);
  if (options.restrict_to.empty() != options.restrict_categories.empty())
    refuse(
        "--restrict-to and --restrict-categories go together. Give a column, and the categories of it to "
        "cluster anew.");
  if (options.umap && options.use_rep == "X_umap")
    refuse("--use-rep is X_umap, which the new UMAP would replace. Give --umap false, or another --use-rep.");
  std::vector<double> values;
  for (const std::string& text : options.resolution) {
    const std::optional<double> value = parse_number(text);
    if (!value)
      refuse("--resolution has {}. Give numbers with commas between, such as 0.5,1,2.", in_quotes(text));
    require_between("--resolution", *value, 0, 10'000);
    if (std::ranges::count(values, *value) > 0)
      refuse("--resolution has {} twice. Give each value once.", *value);
    values.push_back(*value);
  }
  return values;
}

void cluster_cells(const ClusterRequest& request, const Cluster& cluster, Reporter& reporter) {
  const auto watch = std::make_shared<InputWatch>();
  while_reading(*watch, cluster.world, [&] { load_and_cluster(request, watch, cluster, reporter); });
}

}  // namespace syncyte
