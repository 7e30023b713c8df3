#include "commands/doctor/facts.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

constexpr Index gb = 1'000'000'000;

// Two nodes of two sockets, each with a rank of 16 threads.
JobFacts healthy_job() {
  NodeFacts node{.host = {'a'},
                 .ranks = 2,
                 .threads = 32,
                 .cpus = 32,
                 .permitted_cpus = 32,
                 .cpus_busy = 0.1,
                 .best_ranks = 2,
                 .best_threads = 16,
                 .available_bytes = 200 * gb,
                 .installed_bytes = 256 * gb,
                 .shm_free_bytes = 128 * gb};
  JobFacts job{
      .nodes = {node, node}, .gradient_bytes = 3'000'000, .node_seconds = 1e-4, .network_seconds = 3e-4};
  job.nodes[1].host = {'b'};
  job.nodes[1].machine = 1;
  job.disks = {{"--out", "/results", "", 1e9, 1e9, 500 * gb}, {"", "atlas.h5ad", "", 1e9}};
  return job;
}

// "verdict, check: seen cure" for each finding that is not ok.
std::string complaints(const JobFacts& job) {
  std::string text;
  for (const Finding& each : judge(job)) {
    if (each.verdict != Verdict::ok)
      text += fmt::format("{}, {}: {} {}\n", name_of(each.verdict), each.check, each.seen, each.cure);
  }
  return text;
}

TEST(Doctor, FindsNothingInAHealthyJob) {
  JobFacts job = healthy_job();
  EXPECT_EQ(complaints(job), "");
  job.gpus = {.name = "A100", .sum_seconds = 1e-4};
  job.network_seconds = 1;
  for (NodeFacts& node : job.nodes) node.threads = 2;
  EXPECT_EQ(complaints(job), "");
}

TEST(Doctor, GivesEachFaultOneFindingWithItsCure) {
  using Spoil = void (*)(JobFacts&, NodeFacts&);
  const std::vector<std::pair<Spoil, const char*>> faults{
      {[](auto&, auto& node) { node.machine = 0; }, "warning, ranks: .*one machine.*/dev/shm"},
      {[](auto&, auto& node) { node.ranks = 4; }, "warning, ranks: .*b has 4.*--ntasks-per-node"},
      {[](auto&, auto& node) { node.cpus = node.threads = 2; }, "warning, binding: On b.*--bind-to none"},
      {[](auto&, auto& node) { node.threads = 4; }, "warning, binding: .*idle.*2 ranks of 16 threads"},
      {[](auto&, auto& node) { node.crowded_ranks = 1; }, "warning, binding: .*wait.*Lower --threads"},
      {[](auto&, auto& node) { node.spanning_ranks = 2; }, "warning, binding: .*--bind-to numa"},
      {[](auto&, auto& node) { node.cpu_quota = 4; }, "warning, binding: .*time of 4.*--cpus"},
      {[](auto&, auto& node) { node.cpus_busy = 1; }, "warning, other jobs: .*on b.*--exclusive"},
      {[](auto&, auto& node) { node.available_bytes = gb / 2; }, "warning, memory: 500 MB.*--mem"},
      {[](auto&, auto& node) { node.address_limit_bytes = 8 * gb; }, "warning, memory: .*ulimit -v"},
      {[](auto&, auto& node) { node.shm_free_bytes = 64'000'000; }, "warning, /dev/shm: .*--shm-size"},
      {[](auto& job, auto&) { job.windows_overflowed = true; }, "warning, shared windows: .*--scratch"},
      {[](auto& job, auto&) { job.sums_are_right = false; }, "problem, reduction: .*wrong"},
      {[](auto& job, auto&) { job.network_seconds = 0.0035; }, "warning, reduction: .*--blocks-per-step 40 "},
      {[](auto& job, auto&) { job.disks[0].is_seen_by_all = false; }, "warning, files: .*shared file system"},
      {[](auto& job, auto&) { job.disks[0].free_bytes = 1000; }, "warning, files: .*--out more room"},
      {[](auto& job, auto&) { job.disks[0].write_bytes_per_second = 1e6; }, "warning, files: .*faster disk"},
      {[](auto& job, auto&) { job.disks[1].read_bytes_per_second = 1e6; }, "warning, files: atlas.*pack"},
      {[](auto& job, auto&) { job.gpus = {.name = "A100", .sum_seconds = 0.1}; }, "warning, NCCL: .*IFNAME"},
  };
  for (const auto& [spoil, expected] : faults) {
    JobFacts job = healthy_job();
    spoil(job, job.nodes[1]);
    const std::string found = complaints(job);
    EXPECT_THAT(found, testing::ContainsRegex(expected));
    EXPECT_EQ(std::ranges::count(found, '\n'), 1) << found;
  }
}

}  // namespace
}  // namespace syncyte::test
