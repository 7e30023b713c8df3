#include "core/machine.hpp"

#include "support/checks.hpp"

namespace syncyte::test {
namespace {

TEST(GroupLimits, TheTightestAncestorCountsInVersion2) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000\n");
  root.write("sys/fs/cgroup/job/memory.current", "700\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  root.write("sys/fs/cgroup/job/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/cpu.max", "250000 100000\n");
  EXPECT_EQ(group_limits(root.path()).free_bytes, 600);
  EXPECT_EQ(group_limits(root.path()).cpus, 2.5);
}

TEST(CpuTicks, AreThoseOfTheGivenCpus) {
  const TemporaryFolder root;
  root.write("proc/stat",
             "cpu  2 9 9 9 9 9 9 9 0 0\ncpu0 1 2 4 100 200 8 16 32 1 1\ncpu1 5 5 5 5 5 5 5 5 0 0\n"
             "cpu2 7 0 0 30 0 0 0 0 0 0\nintr 2 3\n");
  const CpuTicks ticks = cpu_ticks(std::array{0, 2}, root.path());
  EXPECT_EQ(ticks.busy, 70);
  EXPECT_EQ(ticks.all, 400);
}

TEST(GroupLimits, AreReadInVersion1) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "4:memory:/slurm\n3:cpu,cpuacct:/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "5000\n");
  root.write("sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(group_limits(root.path()).free_bytes, 4000);
  EXPECT_EQ(group_limits(root.path()).cpus, std::nullopt);
}

}  // namespace
}  // namespace syncyte::test
