#include "io/bytes/codecs.hpp"

#include <random>

#include "support/checks.hpp"

namespace syncyte::test {
namespace {

// Each seed is a codec's number, then what numcodecs or h5py made of the 400 bytes 0, 1, ..., 9, 0, 1, ...
TEST(Codecs, DecodeTheirSeedsAndNeverPassTheLimit) {
  Bytes expected(400);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = i % 10;
  int n_seeds = 0;
  for (const auto& entry : std::filesystem::directory_iterator(
           std::filesystem::path(SYNCYTE_TEST_DATA).parent_path() / "fuzz/seeds/codecs")) {
    SCOPED_TRACE(entry.path());
    std::ifstream file(entry.path(), std::ios::binary);
    const Codec codec{static_cast<CodecKind>(file.get()), 4};
    const Bytes stored(std::istreambuf_iterator<char>(file), {});
    Bytes out;
    ASSERT_TRUE(decode(codec, stored, out, 7, 400));
    EXPECT_EQ(out, expected);
    EXPECT_FALSE(decode(codec, stored, out, 7, 399));

    std::mt19937 random(stored.size());
    for (int i = 0; i < 2000; ++i) {
      Bytes changed(stored.begin(), stored.end() - random() % 3);
      changed[random() % changed.size()] = random();
      Bytes fresh;
      decode(codec, changed, fresh, 7, 400);
      ASSERT_LE(fresh.size(), 400);
    }
    ++n_seeds;
  }
  EXPECT_EQ(n_seeds, static_cast<int>(CodecKind::crc32c) + 1);
}

}  // namespace
}  // namespace syncyte::test
