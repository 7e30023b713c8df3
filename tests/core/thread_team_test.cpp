#include "core/thread_team.hpp"

#include <numeric>

#include "support/checks.hpp"

namespace syncyte::test {
namespace {

TEST(ThreadTeam, WritesBeforeABarrierAreSeenAfterIt) {
  ThreadTeam team(4);
  std::vector<int> values(4);
  std::vector<int> sums(4);
  for (int round = 0; round < 500; ++round) {
    team.run([&](int thread) {
      values[thread] = round + thread;
      team.barrier();
      sums[thread] = std::reduce(values.begin(), values.end());
    });
    ASSERT_THAT(sums, testing::Each(4 * round + 6));
  }
}

TEST(ThreadTeam, PassesOnTheLowestThreadsErrorAndGoesOn) {
  ThreadTeam team(3);
  const auto job = [](int thread) {
    if (thread > 0) refuse("thread {}", thread);
  };
  EXPECT_THAT([&] { team.run(job); }, refuses("thread 1"));
  EXPECT_NO_THROW(team.run([](int) {}));
}

}  // namespace
}  // namespace syncyte::test
