#include "syncyte/store/packed_file.hpp"

#include "packed_format.hpp"
#include "syncyte/core/random.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

void require_intact(bool holds, const BinaryFile& file, std::string_view part) {
  if (!holds)
    refuse("{} is a damaged packed file: {} is not as it was written. Copy it again, or pack the data again.",
           file.name(), part);
}

packed::Header read_header(const BinaryFile& file) {
  const auto require_size = [&](Index size) {
    if (file.size() >= size) return;
    refuse(
        "{} is a truncated packed file: it has {} bytes of {} or more. Copy it again, or pack the data "
        "again.",
        file.name(), with_commas(file.size()), with_commas(size));
  };
  require_size(packed::header_bytes);
  Bytes bytes(packed::header_bytes);
  file.read(0, bytes);
  const packed::Header header = packed::decode_header(bytes).value_or(packed::Header{.version = 0});
  require_intact(header.version > 0, file, "its header");
  if (header.version > packed::format_version) {
    refuse(
        "{} is a packed file of format version {}, and this syncyte reads up to version {}. Use a newer "
        "syncyte, or pack "
        "the data again with this one.",
        file.name(), header.version, packed::format_version);
  }
  require_size(header.tables.bytes.end);
  require_intact(std::ranges::is_sorted(std::array{
                     packed::header_bytes, header.annotations.bytes.begin, header.annotations.bytes.end,
                     header.description.bytes.begin, header.description.bytes.end, header.tables.bytes.begin,
                     header.tables.bytes.end}),
                 file, "its header");
  return header;
}

}  // namespace

Permutation cell_shuffle(Index n_cells, Index seed) {
  return {n_cells, derive_key(seed, Purpose::split)};
}

bool PackedFile::is_packed(const std::filesystem::path& path) {
  const BinaryFile file = BinaryFile::open(path);
  std::array<std::uint8_t, packed::magic.size()> start{};
  if (file.size() >= std::ssize(start)) file.read(0, start);
  return start == packed::magic;
}

PackedFile::PackedFile(const std::filesystem::path& path, const Cluster& cluster) {
  packed::Header header;
  Index table_size = 0;
  agree(cluster.world, [&] {
    file_ = std::make_unique<BinaryFile>(BinaryFile::open(path));
    header = read_header(*file_);
    const Range place = header.description.bytes;
    require_intact(packed::checksum(*file_, place) == header.description.checksum, *file_, "its description");
    Bytes bytes(place.size());
    file_->read(place.begin, bytes);
    try {
      description_ = packed::decode_description(bytes);
    } catch (const MalformedBytes&) {
      require_intact(false, *file_, "its description");
    }
    table_size = 2 * description_.n_pages() + 1 + description_.n_empty_cells;
    require_intact(header.tables.bytes.size() == table_size * static_cast<Index>(sizeof(Index)), *file_,
                   "its table of pages");
  });

  tables_ = SharedArray<Index>(cluster, table_size, "a packed file's table of pages");
  agree(cluster.world, [&] {
    if (cluster.world.rank() + 1 == cluster.world.size()) {
      require_intact(packed::checksum(*file_, header.annotations.bytes) == header.annotations.checksum,
                     *file_, "its obs or var");
    }
    if (!cluster.node.is_first()) return;
    file_->read(header.tables.bytes.begin, writable_bytes_of(tables_.values()));
    bool intact = std::cmp_equal(crc32(bytes_of(tables_.values())), header.tables.checksum) &&
                  tables_[0] == header.annotations.bytes.end;
    for (Index page = 0; intact && page < description_.n_pages(); ++page) {
      intact = tables_[page + 1] > tables_[page] &&
               bytes_of_pages({page, page + 1}).size() <= description_.max_page_bytes;
    }
    Index previous = -1;
    for (const Index slot : empty_slots())
      intact = intact && std::exchange(previous, slot) < slot && slot < description_.n_cells;
    require_intact(intact, *file_, "its table of pages");
  });
  tables_.publish();
}

void PackedFile::read_pages(Range pages, std::span<std::uint8_t> out) const {
  const Index start = tables_[pages.begin];
  file_->read(start, out);
  for (Index page = pages.begin; page < pages.end; ++page) {
    const Index checksum = crc32(slice(out, {tables_[page] - start, tables_[page + 1] - start}));
    require_intact(checksum == tables_[description_.n_pages() + 1 + page], *file_, "a page of its counts");
  }
}

}  // namespace syncyte
