#include "engine/cuda/device/cell_feed.hpp"

#include "core/error.hpp"

namespace syncyte::cuda {
namespace {

constexpr Index word_bytes = sizeof(std::uint32_t);
constexpr Index words_per_index = sizeof(Index) / word_bytes;

template <class T>
std::uint32_t* put_words(std::span<T> values, std::uint32_t* out) {
  if (!values.empty()) std::memcpy(out, values.data(), values.size_bytes());
  return out + divide_up(static_cast<Index>(values.size_bytes()), word_bytes);
}

}  // namespace

CellFeed::CellFeed(DeviceMemory& memory, const DataShape& shape, CellSource& source, Index max_block_cells,
                   Index max_blocks)
    : source_(source),
      block_(shape, max_block_cells),
      blocks_(max_blocks),
      format_{static_cast<int>(shape.n_code_columns()), static_cast<int>(shape.n_continuous),
              static_cast<int>(shape.n_proteins)},
      block_rows_(max_block_cells),
      max_blocks_(max_blocks),
      sizes_at_(sizeof(StepHeader) / word_bytes),
      draws_at_(round_up(sizes_at_ + max_blocks, words_per_index)),
      cells_at_(draws_at_ + max_blocks * Index{sizeof(BlockDraw)} / word_bytes),
      places_at_(cells_at_ +
                 words_per_index * narrow<int>(max_blocks * max_block_cells, "The cells of a rank's step")),
      records_at_(places_at_ + words_per_index * max_blocks * max_block_cells) {
  const Index words =
      records_at_ +
      max_blocks * max_block_cells * (format_.header_words() + divide_up(source.max_row_bytes(), word_bytes));
  ticket_ = memory.plan<std::uint32_t>(words);
  // A ticket that the GPU has no room for is about to be refused, and is not worth locking in memory.
  for (int i = 0; i < steps_in_flight && memory.spare_bytes() >= 0; ++i)
    ring_.push_back({PinnedArray<std::uint32_t>(words), Event()});
}

Index CellFeed::record_words(ByteView row) const {
  return format_.header_words() + divide_up(std::ssize(row), word_bytes);
}

std::uint32_t* CellFeed::write_record(Index i, std::uint32_t* out) const {
  *out++ = static_cast<std::uint32_t>(block_.rows[i].size());
  out = put_words(std::span(block_.codes).subspan(i * format_.n_codes, format_.n_codes), out);
  out = put_words(std::span(block_.continuous).subspan(i * format_.n_continuous, format_.n_continuous), out);
  out = put_words(std::span(block_.proteins).subspan(i * format_.n_proteins, format_.n_proteins), out);
  return put_words(block_.rows[i], put_words(std::span(block_.scale).subspan(i, 1), out));
}

Index CellFeed::send_ticket(StepHeader header, std::span<const CellList> blocks,
                            std::span<const BlockDraw> drawn, bool with_records, const Stream& stream) {
  Slot& slot = ring_[tickets_sent_ % steps_in_flight];
  if (!slot.copied.is_done()) check(cudaEventSynchronize(slot.copied), "cudaEventSynchronize");
  std::uint32_t* const words = slot.words.data();
  header.drawn_blocks = static_cast<int>(drawn.size());
  put_words(std::span(&header, 1), words);
  std::fill_n(words + sizes_at_, max_blocks_, 0);
  for (Index b = 0; b < std::ssize(drawn); ++b)
    words[sizes_at_ + b] = static_cast<std::uint32_t>(drawn[b].size);
  const std::uint32_t* used = put_words(drawn, words + draws_at_);
  std::uint32_t* const records = words + records_at_;
  std::uint32_t* end = records;
  for (Index b = 0; b < std::ssize(blocks); ++b) {
    if (blocks[b].empty()) continue;
    words[sizes_at_ + b] = static_cast<std::uint32_t>(blocks[b].size());
    used = put_words(blocks[b], words + cells_at_ + words_per_index * b * block_rows_);
    if (!with_records) continue;
    block_.cells = blocks[b];
    source_.locate(block_);
    for (Index i = 0; i < block_.size(); ++i) {
      const Index place = end - records;
      put_words(std::span(&place, 1), words + places_at_ + words_per_index * (b * block_rows_ + i));
      end = write_record(i, end);
    }
  }
  stream.copy(words, ticket_.data(), (with_records ? end : used) - words, cudaMemcpyHostToDevice);
  stream.record(slot.copied);
  ++tickets_sent_;
  return end - records;
}

void CellFeed::send(const StepHeader& header, const PassCells& cells, const Stream& stream) {
  const std::size_t n = cells.listed.size() + cells.drawn.size();
  if (std::cmp_greater(n * (cells.labelled.empty() ? 1 : 2), max_blocks_) ||
      (!cells.drawn.empty() && !takes_draws()))
    fail("The GPU was not set up for these {} blocks. This is a fault in syncyte.", n);
  std::fill(std::ranges::copy(cells.listed, blocks_.begin()).out, blocks_.end(), CellList());
  std::ranges::copy(cells.labelled.first(std::min(cells.labelled.size(), n)),
                    blocks_.begin() + max_blocks_ / 2);
  send_ticket(header, blocks_, cells.drawn, !keeps_cells(), stream);
}

void CellFeed::keep_cells(const std::function<void(const BlockVisitor&)>& for_each_block,
                          const std::optional<CellShuffle>& shuffle, DeviceMemory& memory,
                          const Stream& stream) {
  const ProfilerRange range("upload the counts");
  Index words = 0;
  Index n_places = 0;
  const std::span<const Index> empty_slots =
      shuffle ? std::span(shuffle->empty_slots, shuffle->n_empty) : std::span<const Index>();
  const auto fits = [&] {
    return (words + words_per_index * (n_places + std::ssize(empty_slots))) * word_bytes <=
           memory.spare_bytes();
  };
  for_each_block([&](CellList cells) {
    if (!fits()) return;
    block_.cells = cells;
    source_.locate(block_);
    for (Index i = 0; i < block_.size(); ++i) words += record_words(block_.rows[i]);
    n_places = std::max(n_places, std::ranges::max(cells) + 1);
  });
  if (!fits()) return;
  kept_records_ = memory.plan<std::uint32_t>(words);
  kept_places_ = memory.plan<Index>(n_places);
  const DeviceArray<Index> kept_slots = memory.plan_copy(empty_slots);
  memory.allocate(stream);
  if (shuffle && keeps_cells()) shuffle_ = {shuffle->cell_in_slot, kept_slots.data(), shuffle->n_empty};

  Index first_word = 0;
  for_each_block([&](CellList cells) {
    const Index sent = send_ticket({}, {&cells, 1}, {}, true, stream);
    stream.copy(ticket_.data() + records_at_, kept_records_.data() + first_word, sent,
                cudaMemcpyDeviceToDevice);
    note_places(stream, rows(1, false), places(), first_word, kept_places_.data());
    first_word += sent;
  });
  stream.synchronize();
}

const Index* CellFeed::places() const {
  return reinterpret_cast<const Index*>(ticket_.data() + places_at_);
}

PassRows CellFeed::rows(Index blocks, bool is_training) const {
  const std::uint32_t* const words = ticket_.data();
  return {reinterpret_cast<const StepHeader*>(words),
          reinterpret_cast<const int*>(words + sizes_at_),
          reinterpret_cast<const Index*>(words + cells_at_),
          static_cast<int>(block_rows_),
          static_cast<int>(blocks),
          is_training};
}

Records CellFeed::records() const {
  std::uint32_t* const words = ticket_.data();
  if (!keeps_cells()) return {format_, words + records_at_, places()};
  return {format_,
          kept_records_.data(),
          kept_places_.data(),
          true,
          reinterpret_cast<const BlockDraw*>(words + draws_at_),
          shuffle_.value_or(CellShuffle()),
          reinterpret_cast<Index*>(words + cells_at_)};
}

}  // namespace syncyte::cuda
