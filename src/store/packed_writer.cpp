#include "io/write/h5ad_writer.hpp"
#include "store/packed_format.hpp"
#include "store/records.hpp"

namespace syncyte {
namespace {

BinaryFile start_file(const std::filesystem::path& path,
                      const std::function<void(const Hdf5Node&)>& annotate) {
  Hdf5Node root = create_h5ad(path, packed::header_bytes);
  annotate(root);
  root.close();
  return BinaryFile::open_for_update(path);
}

}  // namespace

PackedWriter::PackedWriter(const std::filesystem::path& path,
                           const std::function<void(const Hdf5Node&)>& annotate,
                           PackedDescription description)
    : description_(std::move(description)), file_(start_file(path, annotate)), page_offsets_{file_.size()} {}

void PackedWriter::add(ByteView coded_row) {
  if (CountCode::nonzeros(coded_row) == 0) empty_slots_.push_back(next_slot_);
  append_sized(page_, coded_row);
  if (++next_slot_ % description_.cells_per_page == 0) end_page();
}

void PackedWriter::end_page() {
  file_.write(page_offsets_.back(), page_);
  page_offsets_.push_back(page_offsets_.back() + std::ssize(page_));
  page_checksums_.push_back(crc32(page_));
  description_.max_page_bytes = std::max(description_.max_page_bytes, std::ssize(page_));
  page_.clear();
}

void PackedWriter::finish(const CountTotals& totals, std::string_view data_identity) {
  if (!page_.empty()) end_page();
  description_.totals = totals;
  description_.n_empty_cells = std::ssize(empty_slots_);

  Index end = page_offsets_.back();
  const auto add_section = [&](ByteView bytes) {
    file_.write(end, bytes);
    end += std::ssize(bytes);
    return packed::Section{{end - std::ssize(bytes), end}, crc32(bytes)};
  };
  Bytes tables;
  for (const auto* table : {&page_offsets_, &page_checksums_, &empty_slots_})
    append(tables, bytes_of(std::span(*table)));

  packed::Header header{.counts_digest = totals.digest};
  data_identity.copy(header.data_identity.data(), header.data_identity.size());
  const Range annotations{packed::header_bytes, page_offsets_.front()};
  header.annotations = {annotations, file_.checksum(annotations)};
  header.description = add_section(packed::encode(description_));
  header.tables = add_section(tables);
  file_.write(0, packed::encode(header));
}

}  // namespace syncyte
