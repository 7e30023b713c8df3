#include <cmath>
#include <set>

#include "commands/doctor/facts.hpp"
#include "core/text.hpp"
#include "training/devices/compute.hpp"

namespace syncyte {
namespace {

// About one core's time for a block of the model that the doctor sums.
constexpr double core_seconds_a_block = 0.006;
constexpr double slow_disk_bytes_per_second = 50e6;
constexpr Index gigabyte = 1'000'000'000;

Finding well(std::string seen) {
  return {"", Verdict::ok, std::move(seen)};
}
Finding doubtful(std::string seen, std::string cure) {
  return {"", Verdict::warning, std::move(seen), std::move(cure)};
}
Finding broken(std::string seen, std::string cure) {
  return {"", Verdict::problem, std::move(seen), std::move(cure)};
}

std::string host_of(const NodeFacts& node) {
  return printable(node.host.data());
}
std::string per_second(double bytes) {
  return format_bytes(std::llround(bytes)) + "/s";
}
std::string in_milliseconds(double seconds) {
  return fmt::format("{:.2f} ms", 1000 * seconds);
}

int ranks_of(const JobFacts& job) {
  int ranks = 0;
  for (const NodeFacts& node : job.nodes) ranks += node.ranks;
  return ranks;
}

// The worst of the nodes' findings.
template <class Judge>
Finding worst_node(const JobFacts& job, const Judge& judge_node) {
  Finding worst = judge_node(job.nodes[0]);
  for (const NodeFacts& node : job.nodes) {
    if (Finding finding = judge_node(node); finding.verdict > worst.verdict) worst = std::move(finding);
  }
  return worst;
}

Finding judge_ranks(const JobFacts& job) {
  std::set<std::size_t> machines;
  for (const NodeFacts& node : job.nodes) machines.insert(node.machine);
  const std::string seen = fmt::format("{} on {}, with {}.", counted(ranks_of(job), "rank"),
                                       counted(std::ssize(job.nodes), "node"), printable(job.mpi));
  if (machines.size() < job.nodes.size()) {
    return doubtful(
        seen + " Some of those nodes are one machine, which will hold a copy of the counts for each.",
        "Start a machine's ranks from one launcher, with one host name and one /dev/shm.");
  }
  const auto [fewest, most] = std::ranges::minmax(job.nodes, {}, &NodeFacts::ranks);
  if (fewest.ranks == most.ranks) return well(seen);
  return doubtful(fmt::format("{} {} has {}, and {} has {}.", seen, host_of(most), most.ranks,
                              host_of(fewest), fewest.ranks),
                  "Unless the nodes differ, give srun --ntasks-per-node or mpirun --map-by ppr:N:node.");
}

Finding judge_binding(const NodeFacts& node, bool has_gpus) {
  const std::string seen =
      fmt::format("On {}: {} with {} in all, on {} of the {} that the job may use.", host_of(node),
                  counted(node.ranks, "rank"), counted(node.threads, "thread"), node.cpus,
                  counted(node.permitted_cpus, "CPU"));
  const std::string best = fmt::format("{} of {}, as syncyte-launch would", counted(node.best_ranks, "rank"),
                                       counted(node.best_threads, "thread"));
  if (node.cpu_quota > 0 && node.threads > std::ceil(node.cpu_quota)) {
    return doubtful(fmt::format("{} Its cgroup allows only the time of {:g}.", seen, node.cpu_quota),
                    fmt::format("Raise the quota (in Docker, --cpus), or start {}.", best));
  }
  const bool is_confined = 2 * node.cpus <= node.permitted_cpus;
  const char* const unbind = "Give mpirun --bind-to none, or srun a larger --cpus-per-task.";
  if (node.crowded_ranks > 0) {
    return doubtful(seen + " Threads will wait for one another.",
                    is_confined ? unbind : fmt::format("Lower --threads or -np: start {}.", best));
  }
  if (has_gpus) return well(seen);
  if (2 * node.threads <= node.best_ranks * node.best_threads)
    return doubtful(seen + " The rest will idle.", is_confined ? unbind : fmt::format("Start {}.", best));
  if (node.spanning_ranks > 0 && node.best_ranks > 1) {
    return doubtful(seen + " A rank's threads may be on several NUMA nodes, far from its memory.",
                    fmt::format("Give mpirun --map-by numa --bind-to numa, and start {}.", best));
  }
  return well(seen);
}

Finding judge_neighbours(const NodeFacts& node) {
  const std::string seen = fmt::format("Other work keeps {:.1f} of the job's {} busy on {}.", node.cpus_busy,
                                       counted(node.cpus, "CPU"), host_of(node));
  // Every step waits for its slowest thread, so one shared CPU slows them all.
  if (node.cpus_busy < 0.5 + std::max(0, node.cpus - node.threads)) return well(seen);
  return doubtful(seen,
                  "Give each job CPUs of its own (sbatch --exclusive, or taskset), or lower --threads.");
}

Finding judge_memory(const NodeFacts& node) {
  const std::string seen =
      fmt::format("{} of the {} on {} is available to the job.", format_bytes(node.available_bytes),
                  format_bytes(node.installed_bytes), host_of(node));
  if (node.address_limit_bytes > 0 && node.address_limit_bytes < node.available_bytes) {
    return doubtful(fmt::format("{} But a rank may map only {}, and each maps all of the node's counts.",
                                seen, format_bytes(node.address_limit_bytes)),
                    "Run ulimit -v unlimited first.");
  }
  if (node.available_bytes >= gigabyte) return well(seen);
  return doubtful(seen,
                  "Give sbatch a larger --mem, or Docker --memory. syncyte inspect gives a run's need.");
}

Finding judge_shm(const NodeFacts& node) {
  const std::string seen = fmt::format("{} is free on {}.", format_bytes(node.shm_free_bytes), host_of(node));
  if (node.ranks == 1) return well(seen + " A node's only rank does not use it.");
  if (4 * node.shm_free_bytes >= node.available_bytes) return well(seen);
  return doubtful(seen + " Counts beyond that will be shared through a file, which may be slower.",
                  "Enlarge it (in Docker, with --shm-size), or give --scratch a local disk.");
}

Finding judge_windows(const JobFacts& job) {
  if (!job.window_fault.empty()) return broken(job.window_fault, "Or run one rank on each node.");
  if (job.windows_overflowed) {
    return doubtful(
        "The ranks of a node share one copy, but through a file, as /dev/shm has too little room.",
        "Enlarge /dev/shm, or give --scratch a local disk.");
  }
  const bool is_shared = std::ranges::max(job.nodes, {}, &NodeFacts::ranks).ranks > 1;
  return well(is_shared ? "The ranks of a node share one copy, and see one another's writes."
                        : "No node has ranks to share between.");
}

Finding judge_disk(const DiskFacts& disk) {
  const bool is_input = disk.option.empty();
  if (!disk.fault.empty()) return broken(disk.fault, is_input ? "Give a file that every node can read." : "");
  std::string seen = fmt::format("{}{}{}", disk.option, is_input ? "" : " in ", printable(disk.path));
  if (is_input) {
    if (disk.read_bytes_per_second == 0)
      return well(seen + " is not timed: only a local file of some megabytes is.");
    seen += fmt::format(" reads at {}.", per_second(disk.read_bytes_per_second));
    if (disk.read_bytes_per_second >= slow_disk_bytes_per_second) return well(seen);
    return doubtful(seen,
                    "Copy it to a faster disk, or run syncyte pack once and train on that smaller file.");
  }
  seen += fmt::format(" writes at {} and reads at {}, with {} free.", per_second(disk.write_bytes_per_second),
                      per_second(disk.read_bytes_per_second), format_bytes(disk.free_bytes));
  if (disk.free_bytes < gigabyte) return doubtful(seen, fmt::format("Give {} more room.", disk.option));
  if (!disk.is_seen_by_all && disk.option == "--out") {
    return doubtful(seen + " The nodes do not share it, so one rank will write for all.",
                    "Give --out a folder on a shared file system.");
  }
  if (disk.write_bytes_per_second >= slow_disk_bytes_per_second) return well(seen);
  return doubtful(seen, fmt::format("Give {} a faster disk.", disk.option));
}

Finding judge_reduction(const JobFacts& job) {
  if (!job.window_fault.empty())
    return doubtful("Not timed, for want of shared windows.", "Mend those first.");
  if (!job.sums_are_right)
    return broken("A sum over the ranks came out wrong.",
                  "Try mpirun --mca pml ob1, and tell the site's staff.");
  std::string seen = fmt::format("Summing and applying {} of gradients takes {} on a node",
                                 format_bytes(job.gradient_bytes), in_milliseconds(job.node_seconds));
  if (job.nodes.size() == 1) return well(seen + '.');
  seen += fmt::format(", and {} between nodes ({}).", in_milliseconds(job.network_seconds),
                      per_second(static_cast<double>(job.gradient_bytes) / job.network_seconds));
  const double block_seconds = core_seconds_a_block * job.nodes[0].ranks / job.nodes[0].threads;
  const auto blocks = std::llround(std::ceil(job.network_seconds / block_seconds));
  if (blocks <= 1 || job.gpus.sum_seconds) return well(seen);
  return doubtful(seen + " That is longer than a minibatch takes to compute.",
                  fmt::format("Give --blocks-per-step {} or more, or use fewer nodes. If they have a fast "
                              "interconnect, build with the site's MPI.",
                              blocks * ranks_of(job)));
}

Finding judge_gpus(const GpuFacts& gpus) {
  if (gpus.is_required) return broken(gpus.fault, "");
  if (!gpus.fault.empty())
    return doubtful("A run would use the CPUs: " + gpus.fault, "Or give --device cpu.");
  if (gpus.name.empty()) return well("None is in use, so a run takes the CPUs.");
  const std::string seen = fmt::format("{}, with {}.", gpus.name, gpus.versions);
  const char* const cure = "Start one rank for each GPU, with mpirun -np or srun --ntasks-per-node.";
  if (gpus.fewest_spare < 0) return doubtful(seen + " Some ranks share a GPU, which rules out NCCL.", cure);
  if (gpus.most_spare == 0) return well(seen);
  return doubtful(fmt::format("{} A node has {} with no rank.", seen, counted(gpus.most_spare, "GPU")), cure);
}

Finding judge_nccl(double seconds, Index bytes) {
  // Some blocks' arithmetic on a GPU; NVLink, PCIe and InfiniBand are all well inside it.
  constexpr double slow_seconds = 0.002;
  const std::string seen =
      fmt::format("Summing {} takes {} ({}).", format_bytes(bytes), in_milliseconds(seconds),
                  per_second(static_cast<double>(bytes) / seconds));
  if (seconds < slow_seconds) return well(seen);
  return doubtful(
      seen,
      "NCCL_DEBUG=INFO shows its path. Let each rank see all GPUs of its node (no "
      "--gpus-per-task), name the fast network in NCCL_SOCKET_IFNAME, or raise --blocks-per-step.");
}

}  // namespace

std::vector<Finding> judge(const JobFacts& job) {
  std::vector<Finding> findings;
  const auto add = [&](const char* check, Finding finding) {
    finding.check = check;
    findings.push_back(std::move(finding));
  };
  add("ranks", judge_ranks(job));
  add("binding",
      worst_node(job, [&](const NodeFacts& node) { return judge_binding(node, !job.gpus.name.empty()); }));
  add("other jobs", worst_node(job, judge_neighbours));
  add("memory", worst_node(job, judge_memory));
  add("/dev/shm", worst_node(job, judge_shm));
  add("shared windows", judge_windows(job));
  for (const DiskFacts& disk : job.disks) add("files", judge_disk(disk));
  add("reduction", judge_reduction(job));
  add("GPUs", judge_gpus(job.gpus));
  if (job.gpus.sum_seconds) add("NCCL", judge_nccl(*job.gpus.sum_seconds, job.gradient_bytes));
  if (!job.gpus.nccl_fault.empty())
    add("NCCL", doubtful("A run would sum through MPI, which is slower. " + job.gpus.nccl_fault,
                         std::string(nccl_cure)));
  return findings;
}

}  // namespace syncyte
