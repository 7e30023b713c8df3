#include "sampler/epoch_order.hpp"

#include "core/error.hpp"
#include "core/random.hpp"

namespace syncyte {

EpochOrder::EpochOrder(Range positions, Index run_cells, Index seed, Index epoch, Index stratum)
    : positions_(positions),
      run_cells_(run_cells == 0 ? positions.size() : run_cells),
      key_(derive_key(seed, Purpose::epoch_order, epoch, stratum)),
      turn_(run_cells == 0 ? 0 : static_cast<Index>(key_ % static_cast<std::uint64_t>(positions.size()))),
      run_order_(positions.size() / run_cells_, key_) {}

// Before the turn, and counted from the stratum's start.
Range EpochOrder::run(Index number) const {
  return Range{0, positions_.size()}.piece(number < run_order_.size() ? run_order_(number) : number,
                                           run_cells_);
}

Stretch EpochOrder::stretch_from(Index i) {
  if (i / run_cells_ != current_) {
    current_ = i / run_cells_;
    current_run_ = run(current_);
    within_run_ = Permutation(current_run_.size(), derive_key(key_, Purpose::epoch_order, current_));
  }
  return {turn_ + current_run_.begin, within_run_, i % run_cells_};
}

Index EpochOrder::operator()(Index i) {
  return positions_.begin + stretch_from(i)(0) % positions_.size();
}

BlockDraw EpochOrder::draw(Range places) {
  if (places.size() > run_cells_) fail("A block is longer than a run. This is a fault in syncyte.");
  const Index in_head = std::min(places.size(), run_cells_ - places.begin % run_cells_);
  const Stretch head = stretch_from(places.begin);
  return {positions_, places.size(), in_head, head,
          in_head < places.size() ? stretch_from(places.begin + in_head) : head};
}

Range EpochOrder::next_run(Index i) const {
  const Range next = run(i / run_cells_ + 1);
  const Index first = positions_.begin + (turn_ + next.begin) % positions_.size();
  return {first, std::min(positions_.end, first + next.size())};
}

}  // namespace syncyte
