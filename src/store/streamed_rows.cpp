#include "store/records.hpp"
#include "store/rows.hpp"

namespace syncyte {
namespace {

class StreamedRows final : public Rows {
 public:
  StreamedRows(std::shared_ptr<const PackedFile> file, Index cached_pages, Index max_block_cells,
               int ranks_on_node)
      : file_(std::move(file)),
        description_(file_->description()),
        shuffle_(cell_shuffle(description_.n_cells, description_.seed)),
        ranks_on_node_(ranks_on_node),
        page_of_entry_(std::min(cached_pages, description_.n_pages()), -1),
        last_use_(page_of_entry_.size()),
        pages_(page_of_entry_.size() * description_.max_page_bytes),
        rows_(page_of_entry_.size() * description_.cells_per_page),
        block_rows_(max_block_cells * description_.totals.max_cell_bytes) {}

  const CountCode& code() const override { return description_.code; }
  const CountTotals& totals() const override { return description_.totals; }
  std::span<const Index> empty_slots() const override { return file_->empty_slots(); }
  Index node_bytes() const override { return file_->table_bytes() + ranks_on_node_ * std::ssize(pages_); }

  // Rows are copied out, because a later cell of the block may evict the page of an earlier one.
  void locate(CellList cells, std::span<ByteView> rows) override {
    std::uint8_t* out = block_rows_.data();
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const Index slot = shuffle_.inverse(cells[i]);
      const Index per_page = description_.cells_per_page;
      const ByteView row = rows_[entry_of(slot / per_page) * per_page + slot % per_page];
      rows[i] = {out, row.size()};
      out = std::ranges::copy(row, out).out;
    }
  }

  void expect(Range slots) override {
    file_->will_read(
        {slots.begin / description_.cells_per_page, divide_up(slots.end, description_.cells_per_page)});
  }

 private:
  Index entry_of(Index page) {
    Index entry = std::ranges::find(page_of_entry_, page) - page_of_entry_.begin();
    if (entry == std::ssize(page_of_entry_)) {
      entry = std::ranges::min_element(last_use_) - last_use_.begin();
      load(page, entry);
    }
    last_use_[entry] = ++uses_;
    return entry;
  }

  void load(Index page, Index entry) {
    page_of_entry_[entry] = -1;
    const auto bytes = std::span(pages_).subspan(entry * description_.max_page_bytes,
                                                 file_->bytes_of_pages({page, page + 1}).size());
    file_->read_pages({page, page + 1}, bytes);
    ByteReader in(bytes);
    for (Index i = 0; i < description_.slots_of(page).size(); ++i) {
      const ByteView row = take_sized(in);
      if (std::ssize(row) > totals().max_cell_bytes || CountCode::nonzeros(row) > totals().max_cell_nonzeros)
        throw MalformedBytes();
      rows_[entry * description_.cells_per_page + i] = row;
    }
    page_of_entry_[entry] = page;
  }

  std::shared_ptr<const PackedFile> file_;
  const PackedDescription& description_;
  Permutation shuffle_;
  int ranks_on_node_;
  std::vector<Index> page_of_entry_;
  std::vector<Index> last_use_;
  Index uses_ = 0;
  Bytes pages_;                 // [entries, max_page_bytes]
  std::vector<ByteView> rows_;  // [entries, cells_per_page]
  Bytes block_rows_;
};

}  // namespace

std::unique_ptr<Rows> stream_rows(std::shared_ptr<const PackedFile> file, Index cached_pages,
                                  Index max_block_cells, int ranks_on_node) {
  return std::make_unique<StreamedRows>(std::move(file), cached_pages, max_block_cells, ranks_on_node);
}

}  // namespace syncyte
