#pragma once

#include "syncyte/core/block.hpp"

namespace syncyte::test {

struct CountMix {
  float density = 0.15F;
  float large_share = 0;       // of the nonzeros: counts of up to 100,000
  float fractional_share = 0;  // of the nonzeros
};

// Any number of cells, each drawn from its own number.
class RandomCells final : public CellSource {
 public:
  RandomCells(DataShape shape, CountMix mix) : shape_(std::move(shape)), mix_(mix) {}
  Index max_nonzeros_per_cell() const override { return shape_.n_genes; }
  void read(CellList cells, Block& block, ThreadTeam& team) override;

 private:
  DataShape shape_;
  CountMix mix_;
};

}  // namespace syncyte::test
