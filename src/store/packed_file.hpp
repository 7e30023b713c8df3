#pragma once

#include "core/permutation.hpp"
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "io/matrices/matrix.hpp"
#include "parallel/shared_window.hpp"
#include "store/count_reader.hpp"

// The compact store as a file; docs/reference/formats.md specifies it. Cells lie in shuffled order, in pages.
namespace syncyte {

namespace packed {
struct Header;
}

// The seeded order of all cells that the split follows. A place in it is a slot: shuffle(slot) is a cell.
Permutation cell_shuffle(Index n_cells, Index seed);

struct PackedDescription {
  Index seed = 0;
  Index n_cells = 0;
  Index cells_per_page = 128;
  Index n_empty_cells = 0;
  Index max_page_bytes = 0;
  MatrixName matrix;                    // that the counts came from
  std::vector<std::int32_t> gene_rows;  // in that matrix's var
  CountCode code;
  CountTotals totals;

  Index n_pages() const { return divide_up(n_cells, cells_per_page); }
  Range slots_of(Index page) const { return Range{0, n_cells}.piece(page, cells_per_page); }
};

class PackedFile {
 public:
  static bool is_packed(const std::filesystem::path& path);
  // Collective over the world. Refuses a newer or damaged file. Pages are checked as they are read.
  PackedFile(const std::filesystem::path& path, const Cluster& cluster);
  // For one rank, which then holds the tables itself. It leaves the annotations unchecked.
  explicit PackedFile(const std::filesystem::path& path);
  void check_annotations() const;

  const PackedDescription& description() const { return description_; }
  // The slots of the cells with no counts, rising.
  std::span<const Index> empty_slots() const { return tables_.last(description_.n_empty_cells); }
  Index table_bytes() const { return static_cast<Index>(tables_.size_bytes()); }

  Range bytes_of_pages(Range pages) const { return {tables_[pages.begin], tables_[pages.end]}; }
  // A page is its cells' coded rows, each after its length. `out` has the size that bytes_of_pages gives.
  void read_pages(Range pages, std::span<std::uint8_t> out) const;
  void will_read(Range pages) const { file_->will_read(bytes_of_pages(pages)); }

 private:
  // Returns the length of the tables.
  Index open(const std::filesystem::path& path);
  void read_tables();

  std::unique_ptr<BinaryFile> file_;
  std::shared_ptr<const packed::Header> header_;
  PackedDescription description_;
  SharedArray<Index> shared_tables_;
  std::vector<Index> own_tables_;
  std::span<Index> tables_;  // in one of those: page offsets, page checksums, empty slots
};

// Writes one, on one rank, from the rows in order of slot.
class PackedWriter {
 public:
  // `annotate` adds obs and var to the file's root. `description` need not have its totals or sizes of pages
  // yet.
  PackedWriter(const std::filesystem::path& path, const std::function<void(const Hdf5Node&)>& annotate,
               PackedDescription description);

  void add(ByteView coded_row);
  void finish(const CountTotals& totals, std::string_view data_identity = "");

 private:
  void end_page();

  PackedDescription description_;
  BinaryFile file_;
  Index next_slot_ = 0;
  Bytes page_;
  std::vector<Index> page_offsets_;
  std::vector<Index> page_checksums_;
  std::vector<Index> empty_slots_;
};

}  // namespace syncyte
