#include "sampler/sampler.hpp"

#include <utility>

namespace syncyte {

Range block_in_epoch(Index stratum_cells, Index batch_size, Index i) {
  const Range all{0, stratum_cells};
  const Index last = all.pieces(batch_size) - 1;
  if (stratum_cells % batch_size != 1 || last == 0 || i < last - 1 || i > last)
    return all.piece(i, batch_size);
  return Range{(last - 1) * batch_size, stratum_cells}.part(i - (last - 1), 2);
}

// Strata differ by at most a cell, and the first is a large one.
Index steps_in_epoch(const Split& split, const SamplerOptions& options) {
  if (!options.drop_last) return split.stratum(0).pieces(options.batch_size);
  return split.training().size() / split.n_strata() / options.batch_size;
}

Sampler::Sampler(const Split& split, const SamplerOptions& options)
    : split_(split),
      options_(options),
      strata_(split.strata_of_rank(options.rank, options.n_ranks)),
      validating_(split.validation(), options.most_validation_cells.value_or(split.validation().size())),
      validation_(validating_.within(split.validation_of_rank(options.rank, options.n_ranks))),
      announced_(strata_.size()),
      cells_(std::max<Index>(1, strata_.size()) * std::min(options.batch_size, split.n_cells())) {
  orders_.reserve(strata_.size());
  blocks_.reserve(strata_.size());
  draws_.reserve(strata_.size());
  upcoming_.reserve(strata_.size());
}

template <class Take>
Step Sampler::for_own_blocks(Index number, const Take& take) {
  if (const Index epoch = number / steps_per_epoch(); epoch != epoch_) {
    epoch_ = epoch;
    orders_.clear();
    for (Index k = strata_.begin; k < strata_.end; ++k)
      orders_.emplace_back(split_.stratum(k), options_.run_cells, options_.seed, epoch, k);
  }
  Step step;
  for (Index k = 0; k < split_.n_strata(); ++k) {
    const Index taken =
        options_.drop_last ? steps_per_epoch() * options_.batch_size : split_.stratum(k).size();
    const Range places = block_in_epoch(taken, options_.batch_size, number % steps_per_epoch());
    if (places.empty()) continue;
    step.cells += places.size();
    ++step.blocks;
    if (strata_.contains(k)) take(k - strata_.begin, places);
  }
  return step;
}

Step Sampler::step(Index number) {
  blocks_.clear();
  upcoming_.clear();
  Index* out = cells_.data();
  Step step = for_own_blocks(number, [&](Index stratum, Range places) {
    EpochOrder& order = orders_[stratum];
    blocks_.emplace_back(out, places.size());
    for (Index i = places.begin; i < places.end; ++i) *out++ = split_.cell_at(order(i));
    const Range next = order.next_run(places.end - 1);
    if (!next.empty() && std::exchange(announced_[stratum], next) != next)
      upcoming_.push_back(split_.slots_of(next));
  });
  step.own_blocks = blocks_;
  step.upcoming_slots = upcoming_;
  return step;
}

Step Sampler::draw(Index number) {
  draws_.clear();
  Step step = for_own_blocks(
      number, [&](Index stratum, Range places) { draws_.push_back(orders_[stratum].draw(places)); });
  step.own_draws = draws_;
  return step;
}

// A sample of the cells is small, and is given only as lists.
BlockSeries Sampler::validation_blocks() {
  BlockSeries series{n_validation_blocks(), [this](Index i) { return validation_block(i); }};
  if (validating_.size() < split_.validation().size()) return series;
  series.draw = [this](Index i) {
    const Range piece = validation_.piece(i, options_.batch_size);
    return BlockDraw{split_.validation(), piece.size(), piece.size(), {.first = piece.begin}};
  };
  return series;
}

CellList Sampler::validation_block(Index i) {
  const Range piece = validation_.piece(i, options_.batch_size);
  for (Index j = 0; j < piece.size(); ++j) cells_[j] = split_.cell_at(validating_(piece.begin + j));
  return slice(cells_, {0, piece.size()});
}

}  // namespace syncyte
