#include "parallel/launch_checks.hpp"

#include <gmock/gmock.h>

#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

TEST(Ranks, OfOtherVersionsAreRefused) {
  const Communicator world = Communicator::world();
  if (world.size() == 1) GTEST_SKIP() << "it takes two ranks";
  check_launch("1.0", {}, world);
  EXPECT_THAT([&] { check_launch(world.rank() == 1 ? "1.1" : "1.0", {}, world); },
              testing::ThrowsMessage<AgreedError>(
                  testing::HasSubstr("Rank 1 runs syncyte 1.1, and rank 0 runs 1.0")));
}

}  // namespace
}  // namespace syncyte
