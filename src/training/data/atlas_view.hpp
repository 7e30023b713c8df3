#pragma once

#include "dataset/store.hpp"
#include "sampler/sampler.hpp"
#include "store/chosen_rows.hpp"
#include "training/data/loaded_atlas.hpp"

namespace syncyte {

// The cells and genes of a loaded atlas that one fit takes, split for training on one group of ranks.
class AtlasView {
 public:
  struct Choice {
    const TrainingOptions& options;
    // These two are by cell of the view. With no marks, all may train.
    const CellColumns& columns;
    std::span<const std::uint8_t> training_marks;
    // Only where the atlas is replicated. A view of it all is split by the atlas's shuffle.
    RowSubset subset;
  };

  // Collective over the group's world.
  AtlasView(const LoadedAtlas& atlas, const Choice& choice, const Cluster& group);

  const LoadedAtlas& atlas() const { return atlas_; }
  Rows& rows() const { return chosen_ ? *chosen_ : atlas_.rows(); }
  CellSource& cells() const { return *store_; }
  const Split& split() const { return *split_; }
  bool holds_cells_out() const { return holds_cells_out_; }
  const SamplerOptions& sampler_options() const { return sampler_options_; }
  Index max_block_cells() const { return std::min(sampler_options_.batch_size, split_->n_cells()); }
  // This rank's in a step; at least 1.
  Index most_own_blocks() const;

  // Calls visit(cells) for blocks that, over all ranks, have every cell once. Each rank's are on its node.
  void for_each_own_block(const std::function<void(CellList)>& visit) const;
  // The cells that this rank validates and trains on, a block at a time.
  void for_each_used_block(const std::function<void(CellList)>& visit) const;
  std::vector<Index> first_used_block() const;

 private:
  std::array<Range, 2> used_slots() const;

  const LoadedAtlas& atlas_;
  SamplerOptions sampler_options_;
  bool holds_cells_out_;
  Permutation shuffle_;
  std::unique_ptr<Rows> chosen_;  // null for all of the atlas
  std::unique_ptr<Store> store_;
  CellSplit split_;
};

}  // namespace syncyte
