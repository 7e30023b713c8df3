#include "core/topology.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "core/text.hpp"

namespace syncyte {
namespace {

// Of a list such as "0-7,64-71".
int first_listed(const std::filesystem::path& file, int otherwise) {
  int first = 0;
  return std::ifstream(file) >> first ? first : otherwise;
}

// The cores in each domain, if all have as many; else 0.
int cores_in_each(std::span<const CpuPlace> places, int CpuPlace::* domain) {
  std::map<int, std::set<int>> cores;
  for (const CpuPlace& place : places) cores[place.*domain].insert(place.core);
  const std::size_t in_first = cores.begin()->second.size();
  const bool is_even =
      std::ranges::all_of(cores, [&](const auto& each) { return each.second.size() == in_first; });
  return is_even ? static_cast<int>(in_first) : 0;
}

NodeLayout fill_domains(int domains, int cores_each, std::string_view name) {
  const auto ranks_each = static_cast<int>(divide_up(cores_each, most_useful_threads));
  return {domains * ranks_each, cores_each / ranks_each, name};
}

}  // namespace

std::vector<CpuPlace> places_of(std::span<const int> cpus, const std::filesystem::path& root) {
  std::vector<CpuPlace> places;
  for (const int cpu : cpus) {
    const auto folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    CpuPlace& place = places.emplace_back(first_listed(folder / "topology/thread_siblings_list", cpu),
                                          first_listed(folder / "cache/index3/shared_cpu_list", 0), 0);
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      if (const std::string name = entry.path().filename(); name.starts_with("node"))
        place.numa_node = static_cast<int>(parse_number(name.substr(4)).value_or(0));
    }
  }
  return places;
}

int count_distinct(std::span<const CpuPlace> places, int CpuPlace::* part) {
  std::set<int> seen;
  for (const CpuPlace& place : places) seen.insert(place.*part);
  return static_cast<int>(seen.size());
}

NodeLayout plan_layout(std::span<const CpuPlace> places, double cpu_limit, int gpus) {
  // Ranks of fewer threads would make steps of very many blocks, and so too few steps.
  constexpr int least_cores_in_cache = 8;
  const int all_cores = count_distinct(places, &CpuPlace::core);
  const auto cores = static_cast<int>(std::clamp<double>(cpu_limit, 1, all_cores));
  if (gpus > 0) return {gpus, std::clamp(cores / gpus, 1, most_useful_threads)};
  if (cores == all_cores) {
    const int caches = count_distinct(places, &CpuPlace::l3_cache);
    const int numa_nodes = count_distinct(places, &CpuPlace::numa_node);
    if (const int each = cores_in_each(places, &CpuPlace::l3_cache);
        caches > numa_nodes && each >= least_cores_in_cache)
      return fill_domains(caches, each, "l3cache");
    if (const int each = cores_in_each(places, &CpuPlace::numa_node); numa_nodes > 1 && each > 0)
      return fill_domains(numa_nodes, each, "numa");
  }
  return fill_domains(1, cores, "none");
}

}  // namespace syncyte
