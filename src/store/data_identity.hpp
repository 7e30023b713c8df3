#pragma once

#include "cells/count_code.hpp"
#include "io/bytes/digest.hpp"
#include "parallel/communicator.hpp"

namespace syncyte {

// What the chosen cells and genes of some inputs are. It does not depend on the files' names or formats, on
// how the cells are cut into files, or on the ranks.
struct DataIdentity {
  std::uint64_t cells = 0;    // their names, in order
  std::uint64_t genes = 0;    // likewise
  std::uint64_t columns = 0;  // the names and values of all in obs, but for the inputs' own names
  std::uint64_t counts = 0;

  std::string text() const { return in_hex(Digest().add(cells).add(genes).add(columns).add(counts).value()); }
};

// The digest of the counts is the sum of these, so any rank may take any cell.
inline std::uint64_t digest_of_row(Index cell, CountRow row) {
  return Digest().add(cell).add(row.genes).add(row.counts).value();
}

// Collective.
inline std::uint64_t sum_digests(std::uint64_t own, const Communicator& ranks) {
  std::uint64_t sum = 0;
  for (const std::uint64_t part : ranks.gather_all(own)) sum += part;
  return sum;
}

inline std::uint64_t digest_of_names(std::span<const std::string> names) {
  Digest digest;
  for (const std::string& name : names) digest.add(name);
  return digest.value();
}

}  // namespace syncyte
