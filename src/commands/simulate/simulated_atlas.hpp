#pragma once

#include <cstdint>
#include <vector>

#include "commands/simulate/simulate.hpp"
#include "core/random.hpp"

namespace syncyte {

// Draws from a discrete distribution in constant time, by Walker's alias method.
class AliasTable {
 public:
  explicit AliasTable(std::vector<double> weights);
  std::int32_t draw(std::uint32_t column_bits, std::uint32_t coin_bits) const;

 private:
  struct Column {
    std::uint32_t threshold;
    std::int32_t alias;
  };
  std::vector<Column> columns_;
};

// The generative model behind `syncyte simulate`. A cell's transcripts come from its type's expression
// programme and from two of the state programmes that all types share. Each is captured with a chance that
// depends on its gene, batch and library, and comes in a burst of geometric size. So the cost follows the
// nonzeros, not the genes. A cell depends only on the seed and its number.
class SimulatedAtlas {
 public:
  struct Library {
    Range cells;
    std::int32_t batch = 0;
    float depth = 1;
    std::vector<std::uint32_t> capture;  // by gene, out of 2^32
    AliasTable cell_types;
  };

  struct Cell {
    std::int32_t type = 0;
    std::vector<std::int32_t> genes;
    std::vector<std::int32_t> counts;
  };

  explicit SimulatedAtlas(const AtlasOptions& options);

  // On average.
  double nonzeros_per_cell() const;

  // Libraries are runs of cells, and batches are runs of libraries.
  Index n_libraries() const { return std::ssize(library_starts_) - 1; }
  Library library(Index number) const;
  // `tally` has a zero for each gene, before and after.
  void draw(const Library& library, Index number, std::vector<std::int32_t>& tally, Cell& cell) const;

 private:
  RandomStream stream(std::uint32_t part, Index place) const { return {key_, place, part}; }
  std::vector<double> family_programme(const std::vector<double>& base, Index number) const;
  void make_programmes();
  void cut_libraries();
  void calibrate_depth();

  AtlasOptions options_;
  std::uint64_t key_;
  std::vector<AliasTable> types_;
  std::vector<AliasTable> states_;
  std::vector<float> type_depths_;
  std::vector<double> type_frequencies_;
  std::vector<std::uint32_t> burstiness_;  // by gene: the chance, out of 2^32, that a burst goes on
  std::vector<Index> library_starts_;
  double depth_ = 1;
};

}  // namespace syncyte
