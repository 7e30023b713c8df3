#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "commands/doctor/facts.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "parallel/session.hpp"
#include "reducer/reducer.hpp"
#include "training/devices/compute.hpp"

namespace syncyte {
namespace {

// The CPUs in the mask of any of the node's ranks.
std::vector<int> cpus_of_node(const Cluster& cluster) {
  std::vector<int> cpus;
  for (int cpu = 0; const Index ranks : cluster.ranks_on_each_cpu()) {
    if (ranks > 0) cpus.push_back(cpu);
    ++cpu;
  }
  return cpus;
}

// Every rank sleeps through it, since one that waited for the others would keep its CPU busy.
double cpus_busy_with_others(std::span<const int> cpus, const Communicator& world) {
  using namespace std::chrono_literals;
  world.barrier();
  std::this_thread::sleep_for(50ms);
  const CpuTicks before = cpu_ticks(cpus);
  std::this_thread::sleep_for(400ms);
  const CpuTicks after = cpu_ticks(cpus);
  std::this_thread::sleep_for(50ms);
  return static_cast<double>(cpus.size()) * (after.busy - before.busy) /
         std::max(1.0, after.all - before.all);
}

NodeFacts measure_node(int threads, const Cluster& cluster) {
  const Communicator& node = cluster.node;
  const auto count = [&](Index n) { return static_cast<int>(node.combine(n, Combine::sum)); };
  const std::vector<int> cpus = cpus_of_node(cluster);
  const std::vector<int> permitted = permitted_cpus();
  const NodeLayout best = plan_layout(places_of(permitted), cpu_limit(), 0);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  rlimit addresses{};
  getrlimit(RLIMIT_AS, &addresses);
  std::error_code error;
  const auto shm = std::filesystem::space(MpiSession::shared_memory_folder(), error);

  NodeFacts facts{
      .machine = std::hash<std::string>()(boot.empty() ? host_name() : boot),
      .ranks = node.size(),
      .threads = count(threads),
      .cpus = static_cast<int>(cpus.size()),
      .permitted_cpus = static_cast<int>(std::min(static_cast<double>(permitted.size()), cpu_limit())),
      .cpu_quota = group_limits().cpus.value_or(0),
      .crowded_ranks = count(threads > cluster.fair_cpus() + 1e-6 ? 1 : 0),
      .spanning_ranks = count(count_distinct(places_of(allowed_cpus()), &CpuPlace::numa_node) > 1 ? 1 : 0),
      .cpus_busy = cpus_busy_with_others(cpus, cluster.world),
      .best_ranks = best.ranks,
      .best_threads = best.threads,
      .available_bytes = node.combine(available_memory_bytes(), Combine::min),
      .installed_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
      .address_limit_bytes = addresses.rlim_cur == RLIM_INFINITY ? 0 : static_cast<Index>(addresses.rlim_cur),
      .shm_free_bytes = error ? 0 : static_cast<Index>(shm.available)};
  host_name().copy(facts.host.data(), facts.host.size() - 1);
  return facts;
}

// Each rank must see what all the others wrote.
void try_window(const Cluster& cluster) {
  const Communicator& node = cluster.node;
  const SharedArray<Index> window(cluster, 1 << 20, "a trial");
  const Range own = Range{0, window.size()}.part(node.rank(), node.size());
  for (Index i = own.begin; i < own.end; ++i) window[i] = ~i;
  window.publish();
  agree(cluster.world, [&] {
    for (Index i = 0; i < window.size(); ++i) {
      if (window[i] != ~i) fail("The ranks on {} do not see one another's writes.", host_name());
    }
  });
}

// The real sum and update, of a model of a common size.
void time_reduction(const ParameterLayout& layout, int threads, const Cluster& cluster, JobFacts& job) {
  constexpr int trials = 15;
  const Communicator& world = cluster.world;
  Reducer reducer(cluster, layout, 1);
  Adam adam(reducer.weights(), reducer.owned(), 0, 1);
  ThreadTeam team(threads);
  std::array<double, trials> on_node{};
  std::array<double, trials> on_network{};
  for (int trial = 0; trial < trials; ++trial) {
    std::ranges::fill(reducer.gradient(), 1);
    reducer.extras()[0] = static_cast<float>(trial);
    const Reducer::Times before = reducer.seconds();
    const float sum = reducer.reduce_and_update(adam.next_step(0), team)[0];
    job.sums_are_right = job.sums_are_right && sum == static_cast<float>(trial * world.size());
    on_node.at(trial) = reducer.seconds().sum_and_update - before.sum_and_update;
    on_network.at(trial) = reducer.seconds().between_nodes - before.between_nodes;
  }
  const auto slowest_median = [&](std::array<double, trials>& seconds) {
    std::ranges::sort(seconds);
    return world.combine(seconds[trials / 2], Combine::max);
  };
  job.node_seconds = slowest_median(on_node);
  job.network_seconds = slowest_median(on_network);
  job.sums_are_right = world.all(job.sums_are_right);
}

GpuFacts measure_gpus(const RunOptions& options, Index n_weights, const Cluster& cluster) {
  GpuFacts facts;
  Reporter silent;
  try {
    const Compute compute(options, {}, false, cluster, silent);
    facts.fault = compute.gpu().why_none();
    const std::optional<GpuInfo>& gpu = compute.gpu().info();
    if (!gpu) return facts;
    facts.name = printable(gpu->name);
    facts.versions = compute.gpu_versions();
    // A launcher may show each rank only its own GPU.
    const Index spare =
        compute.gpu().ranks_on_gpu() > 1 ? -1 : std::max(0, count_gpus() - cluster.node.size());
    facts.fewest_spare = static_cast<int>(cluster.world.combine(spare, Combine::min));
    facts.most_spare = static_cast<int>(cluster.world.combine(spare, Combine::max));
    const Compute::NcclTrial trial = compute.try_nccl(n_weights);
    facts.sum_seconds = trial.seconds;
    facts.nccl_fault = trial.fault;
  } catch (const AgreedError& error) {
    facts.fault = error.what();
    facts.is_required = true;
  }
  return facts;
}

}  // namespace

JobFacts measure_job(const DoctorRequest& request, const Cluster& cluster) {
  // What a run would warn of becomes a finding.
  Surroundings& around = *cluster.surroundings;
  const auto warn = std::exchange(around.warn, Surroundings().warn);
  const int threads = choose_threads(request.running, cluster);
  JobFacts job{.mpi = MpiSession::library_version()};
  const std::vector<NodeFacts> by_rank = cluster.world.gather_all(measure_node(threads, cluster));
  for (const std::vector<int>& ranks : cluster.ranks_of_node) job.nodes.push_back(by_rank[ranks[0]]);

  job.disks = measure_disks(request, cluster);
  for (const DiskFacts& disk : job.disks) {
    if (!disk.option.empty() && disk.fault.empty()) around.scratch = disk.path;
  }
  const ParameterLayout layout({.n_layers = 2}, {.n_genes = 2000, .n_categories = {3, 1}});
  job.gradient_bytes = layout.n_weights * static_cast<Index>(sizeof(float));
  try {
    try_window(cluster);
    time_reduction(layout, threads, cluster, job);
  } catch (const AgreedError& error) {
    job.window_fault = error.what();
  }
  job.windows_overflowed = around.windows_overflowed;
  job.gpus = measure_gpus(request.running, layout.n_weights, cluster);
  around.warn = warn;
  return job;
}

}  // namespace syncyte
