#include "commands/cluster/graph_stages.hpp"

#include <cmath>

#include "core/progress_meter.hpp"
#include "graph/search/neighbour_index.hpp"
#include "parallel/agreement.hpp"
#include "parallel/signals.hpp"
#include "parallel/watchdog.hpp"

namespace syncyte {
namespace {

class GraphStages {
 public:
  GraphStages(const GraphJob& job, Index n_cells)
      : job_(job), crew_(job.crew), n_cells_(n_cells), key_(graph_key(options().seed)) {}

  GraphResults run(SharedArray<float> embedding, Index width) {
    const Points points{embedding.values().data(), n_cells_, width};
    if (!resume()) find_neighbours(points);
    if (options().umap) {
      results_.umap_seconds += on_first_node("Starting the UMAP", [&] {
        results_.layout = starting_layout(points.at(lists().point_of.values()), key_, crew_);
      });
    }
    embedding = {};
    results_.neighbours_seconds += on_first_node(
        "Weighing the neighbours", [&] { results_.graph = connect_neighbours(lists(), crew_); });
    for (Index i = world().combine(std::ssize(results_.state.clusterings), Combine::max);
         i < std::ssize(job_.resolutions); ++i)
      find_clusters(i);
    if (options().umap) lay_out();
    return std::move(results_);
  }

 private:
  const ClusterOptions& options() const { return job_.request.graph; }
  const Communicator& world() const { return job_.cluster.world; }
  NeighbourLists& lists() { return results_.state.lists; }

  bool resume() {
    if (!job_.request.running.resume) return false;
    agree(world(), [&] {
      if (job_.cluster.node_index == 0)
        results_.state = restore_graph_checkpoint(job_.request.out, job_.identity, crew_);
    });
    has_checkpoint_ = !world().all(lists().k == 0);
    if (has_checkpoint_)
      job_.reporter.say(fmt::format("Going on from the checkpoint, which has {}.", kept()));
    return has_checkpoint_;
  }

  void find_neighbours(const Points& points) {
    const Cluster& cluster = job_.cluster;
    results_.neighbours_seconds = run_stage("Finding neighbours", [&] {
      lists() = NeighbourIndex(points, key_, crew_)
                    .link_points(options().n_neighbors - 1, cluster.node_index, cluster.n_nodes());
    });
    if (cluster.node.is_first()) {
      cluster.lane.merge(writable_bytes_of(lists().nearest.values()));
      cluster.lane.merge(writable_bytes_of(lists().distances.values()));
    }
    lists().distances.publish();
    job_.reporter.say(fmt::format("Found each cell's {} in {}.", counted(options().n_neighbors, "neighbour"),
                                  format_duration(results_.neighbours_seconds)));
    note_progress();
  }

  void find_clusters(Index i) {
    const double seconds = on_first_node("Clustering", [&] {
      if (!job_.restriction)
        return results_.state.clusterings.push_back(leiden(results_.graph, job_.resolutions[i], key_, crew_));
      const SharedArray<PointId> marks = crew_.array<PointId>(n_cells_);
      crew_.for_each(n_cells_,
                     [&](Index v) { marks[v] = job_.restriction->includes(lists().point_of[v]) ? 0 : -1; });
      results_.state.clusterings.push_back(
          leiden_within(results_.graph, marks.values(), job_.resolutions[i], key_, crew_));
    });
    results_.leiden_seconds += seconds;
    if (world().is_first()) {
      job_.reporter.say(fmt::format("Found {} at resolution {} in {}.",
                                    counted(results_.state.clusterings[i].n_clusters, "cluster"),
                                    options().resolution[i], format_duration(seconds)));
    }
    note_progress();
  }

  void lay_out() {
    results_.curve = UmapCurve::fitted(options().min_dist);
    results_.umap_seconds += on_first_node("Making the UMAP", [&] {
      optimise_layout(results_.graph, results_.curve, key_, results_.layout, crew_);
    });
    job_.reporter.say(fmt::format("Made the UMAP in {}.", format_duration(results_.umap_seconds)));
  }

  double on_first_node(const char* activity, const std::function<void()>& work) {
    return run_stage(activity, [&] {
      if (job_.cluster.node_index == 0) work();
    });
  }

  // --max-time waits for a stage to finish, so that a job that is run again and again gets to the end.
  bool must_stop() const {
    return stop_signal() != 0 ||
           (has_advanced_ && job_.since_start.seconds() >= job_.request.running.max_time.value_or(INFINITY));
  }

  // Returns its seconds.
  double run_stage(const char* activity, const std::function<void()>& work) {
    const Stopwatch watch;
    set_phase("the work on the graph");
    const ProgressMeter meter(activity, n_cells_, job_.reporter);
    crew_.set_watch([&](double share) {
      if (must_stop()) fail("Stopping.");
      if (share > 0) meter.show(std::llround(share * 1e6), 1'000'000);
    });
    try {
      agree(world(), work);
    } catch (const AgreedError&) {
      crew_.set_watch({});
      if (world().all(!must_stop())) throw;
      stop();
    }
    crew_.set_watch({});
    return watch.seconds();
  }

  std::string kept() const {
    const Index n = std::ssize(results_.state.clusterings);
    return n == 0 ? "the neighbours" : "the neighbours and " + counted(n, "clustering");
  }

  void save() {
    set_phase("a checkpoint");
    on_first_rank(world(), [&] { save_graph_checkpoint(job_.request.out, job_.identity, results_.state); });
    has_checkpoint_ = true;
    is_saved_ = true;
    since_checkpoint_.lap();
  }

  void note_progress() {
    has_advanced_ = true;
    is_saved_ = false;
    if (!world().all(since_checkpoint_.seconds() < job_.request.running.checkpoint_every.value_or(INFINITY)))
      save();
  }

  [[noreturn]] void stop() {
    if (!is_saved_) save();
    const auto signal = static_cast<int>(world().combine<Index>(stop_signal(), Combine::max));
    throw Stopped(fmt::format("Stopped by {}, with {} saved. Add --resume to go on.",
                              signal == 0 ? "--max-time" : signal_name(signal),
                              has_checkpoint_ ? kept() : "nothing yet"),
                  signal);
  }

  const GraphJob& job_;
  Crew& crew_;
  Index n_cells_;
  std::uint64_t key_;
  GraphResults results_;
  Stopwatch since_checkpoint_;
  bool has_checkpoint_ = false;
  bool has_advanced_ = false;
  bool is_saved_ = true;
};

}  // namespace

// A cell has at most twice as many edges as neighbours, and in practice up to 1.8 times. Leiden's first
// coarser graph has under two thirds of them.
Index graph_bytes(Index n_cells, Index width, const ClusterOptions& options) {
  const Index k = options.n_neighbors - 1;
  const Index lists = n_cells * (8 * k + 4);
  const Index graph = n_cells * (8 * k * 9 / 5 + 8);
  const Index searching = n_cells * 4 * width + NeighbourIndex::bytes_for(n_cells, width);
  const Index clustering = graph * 5 / 3 + n_cells * (56 + 4 * std::ssize(options.resolution));
  return lists + std::max(searching, clustering);
}

GraphResults run_graph_stages(const GraphJob& job, SharedArray<float> embedding, Index width) {
  const StopOnInterrupt interrupts;
  GraphStages stages(job, embedding.size() / width);
  return stages.run(std::move(embedding), width);
}

}  // namespace syncyte
