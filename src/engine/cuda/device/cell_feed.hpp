#pragma once

#include <optional>

#include "cells/block.hpp"
#include "engine/cuda/device/runtime.hpp"

namespace syncyte::cuda {

// How many steps the host may run ahead of the GPU.
inline constexpr int steps_in_flight = 4;

using BlockVisitor = std::function<void(CellList)>;

// A rank's blocks of a pass, either listed or drawn; and for each of them perhaps a labelled block.
struct PassCells {
  std::span<const CellList> listed;
  std::span<const CellList> labelled;
  std::span<const BlockDraw> drawn;
};

// Takes each pass's cells to the GPU in one copy, a ticket, from a small ring of pinned memory. A ticket has
// the header, the blocks' sizes, and their draws or their cells' numbers; and their records too, unless the
// GPU keeps those.
class CellFeed {
 public:
  CellFeed(DeviceMemory& memory, const DataShape& shape, CellSource& source, Index max_block_cells,
           Index max_blocks);

  // Puts the records of the cells that `for_each_block` gives on the GPU, if there is room. No other cell may
  // be asked for after that.
  void keep_cells(const std::function<void(const BlockVisitor&)>& for_each_block,
                  const std::optional<CellShuffle>& shuffle, DeviceMemory& memory, const Stream& stream);
  bool keeps_cells() const { return kept_places_.data() != nullptr; }
  bool takes_draws() const { return shuffle_.has_value(); }

  // Queues the ticket of the next pass. Any labelled blocks start half way, and all other blocks are empty.
  void send(const StepHeader& header, const PassCells& cells, const Stream& stream);

  // Views of the ticket on the GPU.
  PassRows rows(Index blocks, bool is_training) const;
  Records records() const;
  Index block_rows() const { return block_rows_; }
  Index max_blocks() const { return max_blocks_; }

 private:
  struct Slot {
    PinnedArray<std::uint32_t> words;
    Event copied;
  };

  // Returns the words of the records.
  Index send_ticket(StepHeader header, std::span<const CellList> blocks, std::span<const BlockDraw> drawn,
                    bool with_records, const Stream& stream);
  Index record_words(ByteView row) const;
  // Of the i-th cell of `block_`. Returns its end.
  std::uint32_t* write_record(Index i, std::uint32_t* out) const;
  const Index* places() const;

  CellSource& source_;
  CodedBlock block_;
  std::vector<CellList> blocks_;
  RecordFormat format_;
  Index block_rows_;
  Index max_blocks_;
  // Where a ticket's parts start, in words.
  Index sizes_at_;
  Index draws_at_;
  Index cells_at_;
  Index places_at_;
  Index records_at_;
  std::vector<Slot> ring_;
  Index tickets_sent_ = 0;
  DeviceArray<std::uint32_t> ticket_;
  DeviceArray<std::uint32_t> kept_records_;
  DeviceArray<Index> kept_places_;      // by cell
  std::optional<CellShuffle> shuffle_;  // with its empty slots on the GPU
};

}  // namespace syncyte::cuda
