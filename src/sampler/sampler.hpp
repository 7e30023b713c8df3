#pragma once

#include <vector>

#include "cells/block.hpp"
#include "sampler/epoch_order.hpp"
#include "sampler/even_sample.hpp"
#include "sampler/split.hpp"

namespace syncyte {

struct SamplerOptions {
  Index batch_size = 128;
  Index seed = 0;
  Index run_cells = 0;  // see EpochOrder
  int rank = 0;
  int n_ranks = 1;
  std::optional<Index> most_validation_cells;  // over all ranks
  bool drop_last = false;                      // an epoch leaves out the cells that do not fill a block
};

Index steps_in_epoch(const Split& split, const SamplerOptions& options);

struct Step {
  std::span<const CellList> own_blocks;
  Index cells = 0;  // over all ranks
  Index blocks = 0;
  std::span<const Range> upcoming_slots;  // that this rank will want soon, if it takes cells by runs
  std::span<const BlockDraw> own_draws;   // from Sampler::draw, in place of the blocks
};

// A rank's blocks. Block k of a step comes from stratum k, whichever rank computes it. What a call returns
// lasts until the next, and none allocates.
class Sampler {
 public:
  Sampler(const Split& split, const SamplerOptions& options);

  Index steps_per_epoch() const { return steps_in_epoch(split_, options_); }
  // Steps count from the start of training.
  Step step(Index number);
  // The same cells, left for a GPU to work out. No run may be shorter than a block.
  Step draw(Index number);

  Index n_validation_blocks() const { return validation_.pieces(options_.batch_size); }
  CellList validation_block(Index i);
  // All of them. It borrows the sampler.
  BlockSeries validation_blocks();

 private:
  // Calls take(own stratum, places in its order) for each of this rank's blocks.
  template <class Take>
  Step for_own_blocks(Index number, const Take& take);

  const Split& split_;
  SamplerOptions options_;
  Range strata_;
  EvenSample validating_;
  Range validation_;  // this rank's part of it
  Index epoch_ = -1;
  std::vector<EpochOrder> orders_;  // by own stratum
  std::vector<Range> announced_;    // likewise: the last run given as upcoming
  std::vector<Index> cells_;
  std::vector<CellList> blocks_;
  std::vector<BlockDraw> draws_;
  std::vector<Range> upcoming_;
};

// Block `i` of a stratum's epoch, as places in its order. Batch norm cannot take a block of one cell, so if
// the last would be one, the last two blocks share their cells evenly.
Range block_in_epoch(Index stratum_cells, Index batch_size, Index i);

}  // namespace syncyte
