#include "atlas/columns/repeated_names.hpp"

#include <cmath>

#include "core/text.hpp"

namespace syncyte {
namespace {

constexpr unsigned name_hash_bits = 61;
constexpr Index hashed_name_bytes = 18;

std::string name_or_nothing(const std::optional<Category>& name) {
  return name ? to_text(*name) : "";
}

}  // namespace

// The buffer grows with the root of the cells, as then does the sorter's list of its pieces.
RepeatedNames::RepeatedNames(const Obs& obs, const std::filesystem::path& scratch)
    : obs_(obs),
      sorter_(scratch, Index{1} << name_hash_bits, obs.rows() * hashed_name_bytes,
              (1 << 16) + 256 * static_cast<Index>(std::sqrt(obs.rows()))) {}

void RepeatedNames::add(Range cells, const ColumnValues& names) {
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const std::size_t hash = std::hash<std::string>()(name_or_nothing(names[cell - cells.begin]));
    sorter_.add({static_cast<Index>(hash >> (64 - name_hash_bits)), bytes_of(std::span(&cell, 1))});
  }
}

void RepeatedNames::warn(Reporter& reporter) {
  Index n_repeats = 0;
  Index example = obs_.rows();
  for (Index bucket = 0; bucket < sorter_.n_buckets(); ++bucket) {
    const std::vector<Record> sorted = sorter_.collect(bucket, Communicator::self(), 0);
    for (std::size_t i = 1; i < sorted.size(); ++i) {
      if (sorted[i].key != sorted[i - 1].key) continue;
      ++n_repeats;
      for (const Record& twin : {sorted[i - 1], sorted[i]})
        example = std::min(example, ByteReader(twin.payload).value<Index>());
    }
  }
  if (n_repeats == 0) return;
  const bool can_add_source = obs_.inputs().size() > 1 && obs_.index_unique().empty();
  reporter.warn(fmt::format(
      "{} the name of another, such as {}, so the output cannot be joined to other tables by name. {}",
      counted(n_repeats, "cell has", "cells have"),
      in_quotes(name_or_nothing(obs_.read_index({example, example + 1})[0])),
      can_add_source ? "Give --index-unique - to end each name with that of its input."
                     : "Go by position, or make the names unique in the input."));
}

}  // namespace syncyte
