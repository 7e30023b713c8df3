#include "core/thread_team.hpp"

#include <numeric>
#include <set>

#include "core/turns.hpp"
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

TEST(ThreadTeam, FewerThreadsDoAllSharesInTurns) {
  if (!Turns::is_possible) GTEST_SKIP() << "Sanitizers cannot follow a change of stacks.";
  for (const int working : {1, 2, 3, 6}) {
    ThreadTeam team(6);
    team.crowding().set_working(working);
    std::array<SpinBarrier, 2> of_three{SpinBarrier(3), SpinBarrier(3)};
    std::vector<int> values(6);
    std::vector<int> sums(6);
    std::vector<std::thread::id> takers(6);
    team.share_out([&](int share) {
      takers[share] = std::this_thread::get_id();
      // The odd shares keep another pace.
      for (int round = 0; round < 3 + share % 2; ++round) {
        values[share] = share + round;
        team.wait_at(of_three.at(share % 2));
        sums[share] += values[(share + 2) % 6];
        team.wait_at(of_three.at(share % 2));
      }
      team.barrier();
    });
    EXPECT_THAT(sums, testing::ElementsAre(9, 18, 15, 26, 3, 10));
    EXPECT_EQ(std::ssize(std::set(takers.begin(), takers.end())), working);
    EXPECT_THAT([&] { team.share_out([](int share) { refuse("share {}", share); }); }, refuses("share 0"));
  }
}

// The share of so many seconds of jobs for which all threads work, beside programs that take `busy` cores.
double time_with_all(Crowding& crowding, int n_threads, int busy, int seconds) {
  int with_all = 0;
  for (int job = 0; job < 1000 * seconds; ++job) {
    std::vector<double> lost(crowding.working(), 1e-5);
    std::fill_n(lost.begin(), std::clamp(crowding.working() + busy - n_threads, 0, crowding.working()),
                0.5e-3);
    with_all += crowding.working() == n_threads ? 1 : 0;
    crowding.record(1e-3, lost);
  }
  return with_all / (1000.0 * seconds);
}

TEST(Crowding, GivesWayToOtherProgramsAndComesBack) {
  for (const int n : {2, 7, 16}) {
    Crowding crowding(n);
    EXPECT_EQ(time_with_all(crowding, n, 0, 5), 1);
    EXPECT_LT(time_with_all(crowding, n, 1, 30), 0.01);
    EXPECT_EQ(crowding.working(), (n + 1) / 2);
    time_with_all(crowding, n, 0, 7);
    EXPECT_EQ(time_with_all(crowding, n, 0, 5), 1);
    crowding.record(0.03, std::vector(n, 0.02));
    EXPECT_EQ(time_with_all(crowding, n, 0, 1), 1) << "One stall is not a crowd.";
  }
}

}  // namespace
}  // namespace syncyte::test
