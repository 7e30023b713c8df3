#pragma once

#include "optimizer/training_options.hpp"
#include "parallel/shared_window.hpp"
#include "sampler/split.hpp"

namespace syncyte {

// A Split that leaves out the empty cells, and those that --train-cells does not choose.
class CellSplit {
 public:
  // Collective over the world. `marks` is by cell, or empty if all may train. It borrows `empty_slots`.
  CellSplit(const Permutation& shuffle, std::span<const Index> empty_slots,
            std::span<const std::uint8_t> marks, const TrainingOptions& options, const Cluster& cluster);

  const Split& operator*() const { return *split_; }
  const Split* operator->() const { return split_.get(); }

 private:
  SharedArray<Index> unused_slots_;  // only with marks
  std::unique_ptr<Split> split_;
};

}  // namespace syncyte
