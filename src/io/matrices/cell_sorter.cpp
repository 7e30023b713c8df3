#include "io/matrices/cell_sorter.hpp"

#include <array>
#include <numeric>

namespace syncyte {
namespace {

struct SortedEntry {
  std::int32_t gene;
  float value;
};

constexpr Index offset_bytes = sizeof(Index);
constexpr Index sorted_entry_bytes = sizeof(SortedEntry);
constexpr Index entries_per_transfer = 1 << 15;

}  // namespace

void SortedCopy::read_offsets(Range cells, std::span<Index> out) const {
  file->file().read(start + cells.begin * offset_bytes, writable_bytes_of(out));
}

void SortedCopy::read(Range cells, CsrRows& out) const {
  out.offsets.resize(cells.size() + 1);
  read_offsets({cells.begin, cells.end + 1}, out.offsets);
  const Index first = out.offsets[0];
  for (Index& offset : out.offsets) offset -= first;
  const Range all{0, out.offsets.back()};
  out.genes.resize(all.size());
  out.values.resize(all.size());
  std::vector<SortedEntry> entries;
  for (Index i = 0; i < all.pieces(entries_per_transfer); ++i) {
    const Range piece = all.piece(i, entries_per_transfer);
    entries.resize(piece.size());
    file->file().read(start + (n_cells + 1) * offset_bytes + (first + piece.begin) * sorted_entry_bytes,
                      writable_bytes_of(std::span(entries)));
    std::ranges::transform(entries, &out.genes[piece.begin], &SortedEntry::gene);
    std::ranges::transform(entries, &out.values[piece.begin], &SortedEntry::value);
  }
}

CellSorter::CellSorter(Index n_cells, std::filesystem::path folder, Index buffer_entries)
    : folder_(std::move(folder)), buffer_entries_(buffer_entries), offsets_(n_cells + 1) {}

// A radix sort, which is stable.
void CellSorter::sort_buffer() {
  if (std::ranges::is_sorted(buffer_, {}, &Entry::cell)) return;
  const auto [least, most] = std::ranges::minmax(buffer_, {}, &Entry::cell);
  constexpr int digit_bits = 11;
  spare_.resize(buffer_.size());
  for (int shift = 0; Index{most.cell - least.cell} >> shift != 0; shift += digit_bits) {
    const auto digit = [shift, base = least.cell](const Entry& entry) {
      return (entry.cell - base) >> shift & ((1 << digit_bits) - 1);
    };
    std::array<Index, (1 << digit_bits) + 1> starts{};
    for (const Entry& entry : buffer_) ++starts[digit(entry) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const Entry& entry : buffer_) spare_[starts[digit(entry)]++] = entry;
    std::swap(buffer_, spare_);
  }
}

void CellSorter::spill() {
  sort_buffer();
  for (const Entry& entry : buffer_) ++offsets_[entry.cell + 1];
  if (!spilled_) spilled_.emplace(BinaryFile::temporary(folder_));
  const Index first = spilled_->append(bytes_of(std::span(buffer_))) / Index{sizeof(Entry)};
  runs_.push_back({first, first + std::ssize(buffer_)});
  buffer_.clear();
}

void CellSorter::take_from(Range& run, Index end_cell) {
  // A run's share of a buffer is not known, so each read is twice the last.
  for (Index step = 64; !run.empty(); step = std::min(2 * step, entries_per_transfer)) {
    spare_.resize(std::min(step, run.size()));
    spilled_.value().file().read(run.begin * Index{sizeof(Entry)}, writable_bytes_of(std::span(spare_)));
    const auto end = std::ranges::lower_bound(spare_, end_cell, {}, &Entry::cell);
    buffer_.insert(buffer_.end(), spare_.begin(), end);
    run.begin += end - spare_.begin();
    if (end != spare_.end()) return;
  }
}

SortedCopy CellSorter::finish(const std::shared_ptr<ScratchFile>& destination) {
  if (spilled_) spill();
  for (const Entry& entry : buffer_) ++offsets_[entry.cell + 1];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  const Index n_cells = std::ssize(offsets_) - 1;
  SortedCopy copy{destination, destination->append(bytes_of(std::span(offsets_))), n_cells};

  std::vector<SortedEntry> entries;
  for (Index cell = 0; cell < n_cells;) {
    const Index fitting =
        std::ranges::upper_bound(offsets_, offsets_[cell] + buffer_entries_) - offsets_.begin() - 1;
    cell = std::max(cell + 1, fitting);
    for (Range& run : runs_) take_from(run, cell);
    sort_buffer();
    const Range all{0, std::ssize(buffer_)};
    for (Index i = 0; i < all.pieces(entries_per_transfer); ++i) {
      entries.clear();
      for (const Entry& entry : slice(buffer_, all.piece(i, entries_per_transfer)))
        entries.push_back({entry.gene, entry.value});
      destination->append(bytes_of(std::span(entries)));
    }
    buffer_.clear();
  }
  return copy;
}

}  // namespace syncyte
