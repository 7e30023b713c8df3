#include "cells/count_code.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"

namespace syncyte {
namespace {

constexpr Index n_genes = 3'000'000;

struct Row {
  std::vector<std::int32_t> genes;
  std::vector<float> counts;
  friend bool operator==(const Row&, const Row&) = default;
};

// Mostly small gaps and counts, with every kind of rare one.
Row random_row(Index number) {
  RandomStream stream(1, number);
  const std::array rare{0.25F, 1e-30F, 63.0F, 64.0F, 65'536.0F, 0x1p24F, 0x1p24F + 2, 1e12F, 1234.5F};
  Row row;
  Index gene = -1;
  for (Index n = number % 50 + (number % 97 == 1 ? 500 : 0); n > 0; --n) {
    gene += stream.uniform() < 0.9F ? 1 + stream.bits() % 8 : std::llround(std::pow(5e4F, stream.uniform()));
    row.genes.push_back(static_cast<std::int32_t>(gene));
    row.counts.push_back(stream.uniform() < 0.8F ? static_cast<float>(1 + stream.bits() % 4)
                                                 : rare[stream.bits() % rare.size()]);
  }
  return row;
}

Bytes encode(const CountCode& code, const Row& row) {
  Bytes coded(CountCode::max_row_bytes(std::ssize(row.genes)));
  coded.resize(code.encode({row.genes, row.counts}, coded.data()) - coded.data());
  return coded;
}

Row decode(const CountCode& code, ByteView coded) {
  const auto n = static_cast<std::size_t>(std::min<Index>(CountCode::nonzeros(coded), std::ssize(coded)));
  Row row{std::vector<std::int32_t>(n), std::vector<float>(n)};
  code.decode(coded, n_genes, row.genes.data(), row.counts.data());
  return row;
}

TEST(CountCode, AHistogramForetellsTheSizeOfItsRows) {
  PairHistogram histogram;
  for (Index i = 0; i < 300; ++i) {
    const Row row = random_row(i);
    histogram.add({row.genes, row.counts});
  }
  for (const CountCode& code : {CountCode(), CountCode(histogram)}) {
    Index bytes = 0;
    for (Index i = 0; i < 300; ++i) bytes += std::ssize(encode(code, random_row(i)));
    EXPECT_EQ(code.coded_bytes(histogram), bytes);
  }
}

CountCode fitted_code() {
  PairHistogram histogram;
  for (Index i = 0; i < 200; ++i) {
    const Row row = random_row(i);
    histogram.add({row.genes, row.counts});
  }
  return CountCode(histogram);
}

TEST(CountCode, IsLosslessWhateverItWasFittedTo) {
  for (const CountCode& code : {fitted_code(), CountCode()}) {
    Bytes saved;
    code.save(saved);
    ByteReader in(saved);
    const CountCode loaded = CountCode::load(in);
    for (Index i = 0; i < 3000; ++i)
      ASSERT_EQ(decode(loaded, encode(code, random_row(i))), random_row(i)) << i;
  }
}

TEST(CountCode, CommonPairsTakeOneByte) {
  EXPECT_EQ(encode(fitted_code(), {{0, 3, 11}, {1, 4, 2}}).size(), 1 + 3);
}

TEST(CountCode, DamagedRowsNeverGiveAGeneOutOfRange) {
  const CountCode code = fitted_code();
  Index refused = 0;
  for (Index i = 0; i < 3000; ++i) {
    Bytes coded = encode(code, random_row(i));
    RandomStream stream(2, i);
    coded[stream.bits() % coded.size()] = static_cast<std::uint8_t>(i % 2 == 0 ? 254 : stream.bits());
    try {
      const Row row = decode(code, coded);
      ASSERT_TRUE(
          std::ranges::all_of(row.genes, [](Index gene) { return Range{0, n_genes}.contains(gene); }));
    } catch (const MalformedBytes&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace syncyte
