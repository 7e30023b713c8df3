#include "core/topology.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <random>

#include "support/checks.hpp"

namespace syncyte::test {
namespace {

// As Linux numbers them: every core's first thread, and then their second.
std::vector<CpuPlace> node_of(int cores, int in_cache, int in_numa_node, int threads_on_core = 2) {
  std::vector<CpuPlace> places(static_cast<std::size_t>(cores) * threads_on_core);
  for (int cpu = 0; cpu < std::ssize(places); ++cpu)
    places[cpu] = {cpu % cores, cpu % cores / in_cache, cpu % cores / in_numa_node};
  return places;
}

TEST(Topology, IsReadFromSysfs) {
  const TemporaryFolder root;
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = fmt::format("sys/devices/system/cpu/cpu{}/", cpu);
    const int socket = cpu % 4 / 2;
    const std::string of_socket = socket == 0 ? "33\n" : "cc\n";
    root.write(folder + "topology/core_cpus", fmt::format("{:x}\n", 0x11 << (cpu % 4)));
    root.write(folder + "topology/core_id", std::to_string(cpu % 2));
    root.write(folder + "topology/package_cpus", of_socket);
    root.write(folder + "topology/physical_package_id", std::to_string(socket));
    root.write(folder + "cache/index3/shared_cpu_map", of_socket);
    root.write(folder + "cache/index3/level", "3\n");
    root.write(folder + "cache/index3/type", "Unified\n");
    root.write(fmt::format("sys/devices/system/node/node{}/cpumap", socket), of_socket);
  }
  root.write("sys/devices/system/cpu/online", "0-7\n");
  std::vector<int> cpus(8);
  std::iota(cpus.begin(), cpus.end(), 0);
  EXPECT_EQ(plan_layout(places_of(cpus, root.path()), INFINITY, 0), (NodeLayout{2, 2, "numa"}));
  EXPECT_EQ(plan_layout(places_of(cpus, root.path() / "absent"), INFINITY, 0), (NodeLayout{1, 8, "none"}));
}

TEST(Topology, LayoutsSuitCommonNodes) {
  EXPECT_EQ(plan_layout(node_of(8, 8, 8), INFINITY, 0), (NodeLayout{1, 8, "none"}));
  EXPECT_EQ(plan_layout(node_of(56, 28, 28), INFINITY, 0), (NodeLayout{4, 14, "numa"}));
  EXPECT_EQ(plan_layout(node_of(128, 8, 64), INFINITY, 0), (NodeLayout{16, 8, "l3cache"}));
  EXPECT_EQ(plan_layout(node_of(128, 4, 64), INFINITY, 0), (NodeLayout{8, 16, "numa"}));
  EXPECT_EQ(plan_layout(node_of(128, 8, 64), 6.5, 0), (NodeLayout{1, 6, "none"}));
  EXPECT_EQ(plan_layout(node_of(96, 48, 48), INFINITY, 8), (NodeLayout{8, 12, "none"}));
}

TEST(Topology, AnyShareOfANodeIsMostlyUsedAndNeverOversubscribed) {
  for (unsigned trial = 0; trial < 300; ++trial) {
    std::mt19937 chance(trial);
    std::vector<CpuPlace> places = node_of(96, 8, 24);
    if (trial % 2 == 0) std::ranges::shuffle(places, chance);
    places.resize(1 + chance() % places.size());
    const NodeLayout layout = plan_layout(places, INFINITY, 0);
    const int cores = count_distinct(places, &CpuPlace::core);
    EXPECT_LE(layout.threads, most_useful_threads);
    EXPECT_LE(layout.ranks * layout.threads, cores);
    EXPECT_GT(layout.ranks * (layout.threads + 1), cores);
  }
}

}  // namespace
}  // namespace syncyte::test
