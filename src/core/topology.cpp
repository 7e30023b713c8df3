#include "core/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#include "core/range.hpp"

namespace syncyte {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// With all the node's CPUs, allowed or not.
Topology load_topology(const std::filesystem::path& root) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw std::bad_alloc();
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // hwloc takes another root from the environment alone.
  const bool is_elsewhere = root != "/";
  if (is_elsewhere) setenv("HWLOC_FSROOT", root.c_str(), 1);
  const bool has_loaded = std::filesystem::exists(root) && hwloc_topology_load(topology) == 0;
  if (is_elsewhere) unsetenv("HWLOC_FSROOT");
  Topology owned(topology, hwloc_topology_destroy);
  if (!has_loaded) owned.reset();
  return owned;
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
  const Topology topology = load_topology(root);
  std::vector<CpuPlace> places;
  for (const int cpu : cpus) {
    CpuPlace& place = places.emplace_back(cpu);
    hwloc_obj* const unit = topology ? hwloc_get_pu_obj_by_os_index(topology.get(), cpu) : nullptr;
    if (unit == nullptr) continue;
    const auto first_cpu_of = [&](hwloc_obj_type_t part, int otherwise) {
      const hwloc_obj* const whole = hwloc_get_ancestor_obj_by_type(topology.get(), part, unit);
      return whole == nullptr ? otherwise : hwloc_bitmap_first(whole->cpuset);
    };
    place = {first_cpu_of(HWLOC_OBJ_CORE, cpu), first_cpu_of(HWLOC_OBJ_L3CACHE, 0),
             hwloc_bitmap_first(unit->nodeset)};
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
