#include "cells/count_code.hpp"

#include <numeric>

namespace syncyte {
namespace {

// The count as an integer, or 0 if it is not a whole number that a float holds exactly.
std::uint32_t whole(float count) {
  const auto rounded = static_cast<std::int32_t>(std::min(count, 0x1p24F));
  return static_cast<float>(rounded) == count ? rounded : 0;
}

// PairHistogram::entry(gap, whole(count)), or else another entry with no byte; but without branches.
std::int32_t entry_of(std::int32_t gap, float count) {
  constexpr std::int32_t gaps = PairHistogram::gaps;
  constexpr std::int32_t counts = PairHistogram::counts;
  // Positive floats are ordered as their bits are.
  const std::int32_t bits =
      std::min(std::bit_cast<std::int32_t>(count), std::bit_cast<std::int32_t>(float{counts}));
  const auto rounded = static_cast<std::int32_t>(std::bit_cast<float>(bits));
  const int fits = static_cast<int>(gap < gaps) & static_cast<int>(rounded < counts) &
                   static_cast<int>(static_cast<float>(rounded) == count);
  return (rounded * gaps + (gap & (gaps - 1))) & -fits;
}

}  // namespace

void PairHistogram::add(CountRow row) {
  std::int32_t previous = -1;
  for (std::size_t i = 0; i < row.genes.size(); previous = row.genes[i++]) {
    const std::uint32_t gap = row.genes[i] - previous;
    const std::uint32_t count = whole(row.counts[i]);
    ++tally_[entry(gap, count)];
    escaped_bytes_ += 1 + varint_bytes(gap) + (count == 0 ? Index{sizeof(float)} : varint_bytes(count));
  }
  escaped_bytes_ += varint_bytes(row.genes.size());
}

CountCode::CountCode(const PairHistogram& histogram)
    : byte_of_entry_(histogram.tally().size(), whole_escape) {
  std::vector<std::uint32_t> entries(byte_of_entry_.size());
  std::iota(entries.begin(), entries.end(), 0);
  std::erase_if(entries, [](std::uint32_t entry) {
    return entry < PairHistogram::gaps || entry % PairHistogram::gaps == 0;
  });
  std::ranges::stable_sort(entries, std::greater{},
                           [&](std::uint32_t entry) { return histogram.tally()[entry]; });
  for (std::uint8_t byte = 0; byte < whole_escape; ++byte) {
    assign(byte, entries[byte] % PairHistogram::gaps, entries[byte] / PairHistogram::gaps);
  }
}

void CountCode::assign(std::uint8_t byte, std::uint32_t gap, std::uint32_t count) {
  pairs_[byte] = {gap, static_cast<float>(count)};
  byte_of_entry_[PairHistogram::entry(gap, count)] = byte;
}

void CountCode::save(Bytes& out) const {
  for (const CountPair& pair : pairs_) {
    append_varint(out, pair.gap);
    append_varint(out, whole(pair.count));
  }
}

CountCode CountCode::load(ByteReader& in) {
  CountCode code;
  std::ranges::fill(code.byte_of_entry_, whole_escape);
  for (std::uint8_t byte = 0; byte < whole_escape; ++byte) {
    const Index gap = in.varint();
    const Index count = in.varint();
    if (!Range{1, PairHistogram::gaps}.contains(gap) || !Range{1, PairHistogram::counts}.contains(count))
      throw MalformedBytes();
    code.assign(byte, static_cast<std::uint32_t>(gap), static_cast<std::uint32_t>(count));
  }
  return code;
}

Index CountCode::coded_bytes(const PairHistogram& histogram) const {
  Index bytes = histogram.escaped_bytes();
  for (const CountPair& pair : pairs_) {
    const std::uint32_t count = whole(pair.count);
    bytes -= histogram.tally()[PairHistogram::entry(pair.gap, count)] *
             (varint_bytes(pair.gap) + varint_bytes(count));
  }
  return bytes;
}

std::uint8_t* CountCode::encode(CountRow row, std::uint8_t* out) const {
  const Index n = std::ssize(row.genes);
  out = write_varint(out, n);
  if (n == 0) return out;
  const std::int32_t* const genes = row.genes.data();
  const float* const counts = row.counts.data();
  const std::uint8_t* const byte_of_entry = byte_of_entry_.data();
  const auto put = [&](std::int32_t entry, Index i) {
    if (const std::uint8_t byte = byte_of_entry[entry]; byte < whole_escape) [[likely]] {
      *out++ = byte;
    } else if (const Index gap = genes[i] - (i == 0 ? -1 : genes[i - 1]); whole(counts[i]) != 0) {
      *out = whole_escape;
      out = write_varint(write_varint(out + 1, gap), whole(counts[i]));
    } else {
      *out = real_escape;
      out = write_varint(out + 1, gap);
      std::memcpy(out, &counts[i], sizeof(float));
      out += sizeof(float);
    }
  };

  put(entry_of(genes[0] + 1, counts[0]), 0);
  // The entries are found in a loop of their own, which the compiler vectorises.
  std::array<std::int32_t, 256> entries;
  for (Index first = 1; first < n; first += std::ssize(entries)) {
    const Index size = std::min(std::ssize(entries), n - first);
    for (Index j = 0; j < size; ++j)
      entries[j] = entry_of(genes[first + j] - genes[first + j - 1], counts[first + j]);
    for (Index j = 0; j < size; ++j) put(entries[j], first + j);
  }
  return out;
}

void CountCode::decode(ByteView coded, Index n_genes, std::int32_t* genes, float* counts) const {
  RowCursor in{coded.data(), std::ssize(coded)};
  const Index n = in.varint();
  if (n > in.size) throw MalformedBytes();  // a nonzero takes a byte or more
  Index gene = -1;
  const auto put = [&](Index i, CountPair pair) {
    gene += pair.gap;
    genes[i] = static_cast<std::int32_t>(gene);
    counts[i] = pair.count;
  };
  for (Index i = 0; i < n;) {
    // A run of one-byte pairs needs no cursor.
    const Index end = i + std::min(n - i, in.size - in.at);
    const Index ahead = in.at - i;
    for (; i < end && in.bytes[ahead + i] < whole_escape; ++i) put(i, pairs_[in.bytes[ahead + i]]);
    in.at = ahead + i;
    if (i < n) put(i++, in.nonzero(pairs_.data(), n_genes));
  }
  if (in.damaged || gene >= n_genes || in.at != in.size) throw MalformedBytes();
}

}  // namespace syncyte
