#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cells/row_cursor.hpp"
#include "core/bytes.hpp"

// The lossless code in which counts are kept, in memory and in packed files; docs/reference/formats.md
// specifies it. A nonzero is its gene's distance from the one before, and its count. Each of the commonest
// such pairs is one byte, and any other follows an escape byte.
namespace syncyte {

// One cell's counts: genes rising, counts above zero.
struct CountRow {
  std::span<const std::int32_t> genes;
  std::span<const float> counts;
};

// How often each pair that could get a byte occurs.
class PairHistogram {
 public:
  static constexpr std::uint32_t gaps = 512;
  static constexpr std::uint32_t counts = 64;
  // Entry 0 stands for all other pairs.
  static std::size_t entry(std::uint32_t gap, std::uint32_t count) {
    return gap < gaps && count < counts ? count * gaps + gap : 0;
  }

  void add(CountRow row);
  const std::vector<Index>& tally() const { return tally_; }
  // The size of the rows if every pair followed an escape.
  Index escaped_bytes() const { return escaped_bytes_; }

 private:
  std::vector<Index> tally_ = std::vector<Index>(std::size_t{gaps} * counts);
  Index escaped_bytes_ = 0;
};

class CountCode {
 public:
  // Any data can be coded with any histogram; one from similar data makes it compact.
  explicit CountCode(const PairHistogram& histogram = {});

  void save(Bytes& out) const;
  static CountCode load(ByteReader& in);

  static constexpr Index max_row_bytes(Index nonzeros) { return max_varint_bytes + 11 * nonzeros; }
  // The size of the histogram's rows in this code.
  Index coded_bytes(const PairHistogram& histogram) const;
  // Returns the end of what it wrote.
  std::uint8_t* encode(CountRow row, std::uint8_t* out) const;

  static Index nonzeros(ByteView coded) { return ByteReader(coded).varint(); }
  // The outputs need room for nonzeros(coded). Throws MalformedBytes rather than give a gene past `n_genes`.
  void decode(ByteView coded, Index n_genes, std::int32_t* genes, float* counts) const;

  std::span<const CountPair> pairs() const { return pairs_; }

 private:
  void assign(std::uint8_t byte, std::uint32_t gap, std::uint32_t count);

  std::array<CountPair, whole_escape> pairs_{};
  std::vector<std::uint8_t> byte_of_entry_;
};

}  // namespace syncyte
