#include "parallel/communicator.hpp"

#include <numeric>

#include "parallel/agreement.hpp"
#include "parallel/shared_window.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

TEST(Ranks, SumAndExchangeMessagesOfAnyLength) {
  const Communicator world = Communicator::world();
  std::vector<Index> values(1000, world.rank() + 1);
  world.combine_each(std::span(values), Combine::sum);
  EXPECT_THAT(values, testing::Each(world.size() * (world.size() + 1) / 2));

  const auto parcel = [](int from, int to) {
    Bytes bytes(std::size_t{150} * from + to);
    std::iota(bytes.begin(), bytes.end(), from + 7 * to);
    return bytes;
  };
  std::vector<Bytes> parcels;
  Bytes expected;
  for (int other = 0; other < world.size(); ++other) {
    parcels.push_back(parcel(world.rank(), other));
    append(expected, parcel(other, world.rank()));
  }
  Bytes incoming;
  world.exchange(std::vector<ByteView>(parcels.begin(), parcels.end()), incoming);
  EXPECT_EQ(incoming, expected);
}

TEST(Ranks, AllThrowTheErrorOfOne) {
  const Communicator world = Communicator::world();
  const auto work = [&] {
    if (world.rank() + 1 == world.size()) refuse("the last rank's fault");
  };
  EXPECT_THAT([&] { agree(world, work); },
              testing::Throws<AgreedError>(testing::AllOf(
                  testing::Property(&AgreedError::what, testing::StrEq("the last rank's fault")),
                  testing::Property(&AgreedError::is_input_error, true))));
}

TEST(Ranks, ShareOneWindowOnANode) {
  const Cluster cluster(Communicator::world());
  const SharedArray<int> array(cluster, cluster.node.size(), "a test");
  array[cluster.node.rank()] = cluster.node.rank();
  array.publish();
  for (int rank = 0; rank < cluster.node.size(); ++rank) EXPECT_EQ(array[rank], rank);
}

TEST(Ranks, RefuseAWindowWithNoRoomTogether) {
  const Cluster cluster(Communicator::world());
  EXPECT_THAT([&] { const SharedWindow window(cluster, Index{1} << 50, "a test"); },
              testing::ThrowsMessage<AgreedError>(testing::HasSubstr("1.1 PB for a test")));
}

}  // namespace
}  // namespace syncyte::test
