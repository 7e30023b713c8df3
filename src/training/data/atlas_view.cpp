#include "training/data/atlas_view.hpp"

#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

Permutation shuffle_of(const LoadedAtlas& atlas, const AtlasView::Choice& choice) {
  if (choice.subset.is_all()) return atlas.shuffle();
  const auto cells = choice.subset.cells;
  return cell_shuffle(cells.empty() ? atlas.shuffle().size() : std::ssize(cells), choice.options.seed);
}

std::unique_ptr<Rows> rows_of_subset(const LoadedAtlas& atlas, const AtlasView::Choice& choice,
                                     const Permutation& shuffle, const Cluster& group) {
  if (choice.subset.is_all()) return nullptr;
  agree(group.world, [&] {
    if (atlas.plan().placement != Placement::replicate)
      refuse("A model of part of an atlas needs all of it on every node. Give --placement replicate.");
  });
  return choose_rows(atlas.rows(), atlas.n_genes(), choice.subset, shuffle,
                     std::min(choice.options.batch_size, shuffle.size()), group);
}

}  // namespace

AtlasView::AtlasView(const LoadedAtlas& atlas, const Choice& choice, const Cluster& group)
    : atlas_(atlas),
      sampler_options_{choice.options.batch_size, choice.options.seed, atlas.run_cells(),
                       group.world.rank(),        group.world.size(),  std::nullopt,
                       choice.options.drop_last},
      holds_cells_out_(!choice.training_marks.empty()),
      shuffle_(shuffle_of(atlas, choice)),
      chosen_(rows_of_subset(atlas, choice, shuffle_, group)),
      store_(std::make_unique<Store>(choice.columns, rows())),
      split_(shuffle_, rows().empty_slots(), choice.training_marks, choice.options, group) {}

Index AtlasView::most_own_blocks() const {
  return std::max<Index>(1, split_->strata_of_rank(sampler_options_.rank, sampler_options_.n_ranks).size());
}

std::array<Range, 2> AtlasView::used_slots() const {
  return split_->slots_of_rank(sampler_options_.rank, sampler_options_.n_ranks);
}

void AtlasView::for_each_own_block(const std::function<void(CellList)>& visit) const {
  if (atlas_.plan().placement == Placement::shard) return for_each_used_block(visit);
  split_->for_each_block({Range{0, split_->n_cells()}.part(sampler_options_.rank, sampler_options_.n_ranks)},
                         max_block_cells(), visit);
}

void AtlasView::for_each_used_block(const std::function<void(CellList)>& visit) const {
  split_->for_each_block(used_slots(), max_block_cells(), visit);
}

std::vector<Index> AtlasView::first_used_block() const {
  const auto [validating, training] = used_slots();
  std::vector<Index> cells;
  split_->for_each_block({(validating.empty() ? training : validating).piece(0, max_block_cells())},
                         max_block_cells(),
                         [&](CellList block) { cells.assign(block.begin(), block.end()); });
  return cells;
}

}  // namespace syncyte
