#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/range.hpp"

// What this process may really use: in a container or a Slurm job that is less than the machine has.
namespace syncyte {

// The CPUs in this process's mask.
std::vector<int> allowed_cpus();
// Those that it could take, were it not bound: all, or its cgroup's.
std::vector<int> permitted_cpus();
// How many CPUs' time the job has on this node, by its cgroups and its Slurm allocation; else infinity.
double cpu_limit();

// Clock ticks since the machine started, of any process, summed over some CPUs.
struct CpuTicks {
  double busy = 0;
  double all = 0;
};
CpuTicks cpu_ticks(std::span<const int> cpus, const std::filesystem::path& root = "/");

// The environment variable, if it is a number above 0.
std::optional<double> positive_variable(const char* name);

// The tightest limits of this process's control groups (version 1 or 2) and their ancestors.
struct GroupLimits {
  std::optional<double> cpus;
  std::optional<Index> free_bytes;  // the limit, less what is in use and cannot be reclaimed
};
GroupLimits group_limits(const std::filesystem::path& root = "/");

// Memory that can still be taken without swapping or meeting a limit.
Index available_memory_bytes();
// What this one process can still map under `ulimit -v` and, for memory that is not shared, `ulimit -d`.
// Nothing if it has no such limit.
std::optional<Index> mappable_bytes(bool is_shared);

struct MemoryUse {
  Index resident_bytes = 0;
  Index peak_resident_bytes = 0;
  Index private_bytes = 0;  // resident, and neither shared with other ranks nor backed by a file
};
MemoryUse memory_use();

std::string host_name();
std::string processor_name();

}  // namespace syncyte
