#pragma once

#include "cells/block.hpp"
#include "core/random.hpp"

namespace syncyte::test {

struct CountMix {
  float density = 0.15F;
  float large_share = 0;       // of the nonzeros: counts of up to 100,000
  float fractional_share = 0;  // of the nonzeros
};

// Any number of cells, each drawn from its own number.
class RandomCells final : public CellSource {
 public:
  RandomCells(DataShape shape, CountMix mix);
  const CountCode& code() const override { return code_; }
  Index max_nonzeros_per_cell() const override { return shape_.n_genes; }
  Index max_row_bytes() const override { return CountCode::max_row_bytes(shape_.n_genes); }
  void locate(CodedBlock& block) override;

 private:
  CountRow draw_counts(Index cell, RandomStream& stream);

  DataShape shape_;
  CountMix mix_;
  CountCode code_;
  std::vector<std::int32_t> genes_;
  std::vector<float> counts_;
  Bytes coded_;
};

}  // namespace syncyte::test
