#include "store/record_sorter.hpp"

#include "core/permutation.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

TEST(Ranks, SortRecordsThatDoNotFitTheBuffer) {
  const Communicator world = Communicator::world();
  const TemporaryFolder folder;
  const Permutation shuffle(2000, 1);
  const auto payload = [](Index key) { return Bytes(key % 9, static_cast<std::uint8_t>(key)); };
  RecordSorter sorter(folder.path(), shuffle.size(), 8 * shuffle.size(), 500);
  for (Index i = world.rank(); i < shuffle.size(); i += world.size())
    sorter.add({shuffle(i), payload(shuffle(i))});
  EXPECT_GT(sorter.n_buckets(), 10);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

  Index next = 0;
  for (Index bucket = 0; bucket < sorter.n_buckets(); ++bucket) {
    for (const Record& record : sorter.collect(bucket, world, 0)) {
      EXPECT_EQ(record.key, next);
      EXPECT_TRUE(std::ranges::equal(record.payload, payload(next++)));
    }
  }
  EXPECT_EQ(next, world.is_first() ? shuffle.size() : 0);
}

}  // namespace
}  // namespace syncyte::test
