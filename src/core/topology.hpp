#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

// How a node's CPUs share cores, caches and memory, and the ranks and threads that suit them.
namespace syncyte {

// One block has too little work for more.
inline constexpr int most_useful_threads = 16;

// Each field is the same for CPUs that share that part.
struct CpuPlace {
  int core = 0;
  int l3_cache = 0;
  int numa_node = 0;
};

std::vector<CpuPlace> places_of(std::span<const int> cpus, const std::filesystem::path& root = "/");
int count_distinct(std::span<const CpuPlace> places, int CpuPlace::* part);

struct NodeLayout {
  int ranks = 1;
  int threads = 1;
  std::string_view domain = "none";  // what to bind each rank to, in the words of mpirun --bind-to

  friend bool operator==(const NodeLayout&, const NodeLayout&) = default;
};

// A rank for each GPU; with none, for each cache or NUMA domain. A thread for each core, within `cpu_limit`.
NodeLayout plan_layout(std::span<const CpuPlace> places, double cpu_limit, int gpus);

}  // namespace syncyte
