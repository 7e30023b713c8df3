#pragma once

#include "commands/doctor/doctor.hpp"

// What the doctor measures, and what it makes of that.
namespace syncyte {

struct DiskFacts {
  std::string option;  // "--out", "--scratch", or none for an input
  std::string path;
  std::string fault;  // why it cannot be used
  // The least of any node.
  double read_bytes_per_second = 0;
  double write_bytes_per_second = 0;
  Index free_bytes = 0;
  bool is_seen_by_all = true;
};

// It is passed between ranks as bytes.
struct NodeFacts {
  std::array<char, 64> host{};
  std::size_t machine = 0;  // the same for all that run on one kernel
  int ranks = 1;
  int threads = 1;         // of all its ranks
  int cpus = 1;            // in any of their masks
  int permitted_cpus = 1;  // that the job could have
  double cpu_quota = 0;    // 0 for none
  int crowded_ranks = 0;   // with more threads than their share of CPUs
  int spanning_ranks = 0;  // whose masks cover several NUMA nodes
  double cpus_busy = 0;    // among `cpus`, while the job slept
  int best_ranks = 1;
  int best_threads = 1;
  Index available_bytes = 0;
  Index installed_bytes = 0;
  Index address_limit_bytes = 0;  // 0 for none
  Index shm_free_bytes = 0;
};

struct GpuFacts {
  std::string fault;  // why GPUs that were found or asked for cannot be used
  bool is_required = false;
  std::string name;  // empty if none is used
  std::string versions;
  int fewest_spare = 0;  // on any node: GPUs less ranks
  int most_spare = 0;
  std::optional<double> sum_seconds;  // through NCCL
  std::string nccl_fault;
};

struct JobFacts {
  std::string mpi;
  std::vector<NodeFacts> nodes;
  std::string window_fault;
  bool windows_overflowed = false;
  Index gradient_bytes = 0;
  // Of a step's sum and update.
  double node_seconds = 0;
  double network_seconds = 0;
  bool sums_are_right = true;
  std::vector<DiskFacts> disks;
  GpuFacts gpus;
};

// Collective over the world.
JobFacts measure_job(const DoctorRequest& request, const Cluster& cluster);
std::vector<DiskFacts> measure_disks(const DoctorRequest& request, const Cluster& cluster);

std::vector<Finding> judge(const JobFacts& job);

}  // namespace syncyte
