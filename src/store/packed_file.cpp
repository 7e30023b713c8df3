#include "store/packed_file.hpp"

#include "core/random.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "store/packed_format.hpp"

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

Index PackedFile::open(const std::filesystem::path& path) {
  file_ = std::make_unique<BinaryFile>(BinaryFile::open(path));
  header_ = std::make_shared<packed::Header>(read_header(*file_));
  const Range place = header_->description.bytes;
  require_intact(std::cmp_equal(file_->checksum(place), header_->description.checksum), *file_,
                 "its description");
  Bytes bytes(place.size());
  file_->read(place.begin, bytes);
  try {
    description_ = packed::decode_description(bytes);
  } catch (const MalformedBytes&) {
    require_intact(false, *file_, "its description");
  }
  description_.totals.digest = header_->counts_digest;
  const Index table_size = 2 * description_.n_pages() + 1 + description_.n_empty_cells;
  require_intact(header_->tables.bytes.size() == table_size * static_cast<Index>(sizeof(Index)), *file_,
                 "its table of pages");
  return table_size;
}

void PackedFile::read_tables() {
  file_->read(header_->tables.bytes.begin, writable_bytes_of(tables_));
  bool intact = std::cmp_equal(crc32(bytes_of(tables_)), header_->tables.checksum) &&
                tables_[0] == header_->annotations.bytes.end;
  for (Index page = 0; intact && page < description_.n_pages(); ++page) {
    intact = tables_[page + 1] > tables_[page] &&
             bytes_of_pages({page, page + 1}).size() <= description_.max_page_bytes;
  }
  Index previous = -1;
  for (const Index slot : empty_slots())
    intact = intact && std::exchange(previous, slot) < slot && slot < description_.n_cells;
  require_intact(intact, *file_, "its table of pages");
}

void PackedFile::check_annotations() const {
  require_intact(std::cmp_equal(file_->checksum(header_->annotations.bytes), header_->annotations.checksum),
                 *file_, "its obs or var");
}

PackedFile::PackedFile(const std::filesystem::path& path) {
  own_tables_.resize(open(path));
  tables_ = own_tables_;
  read_tables();
}

PackedFile::PackedFile(const std::filesystem::path& path, const Cluster& cluster) {
  Index table_size = 0;
  agree(cluster.world, [&] { table_size = open(path); });
  shared_tables_ = SharedArray<Index>(cluster, table_size, "a packed file's table of pages");
  tables_ = shared_tables_.values();
  agree(cluster.world, [&] {
    if (cluster.world.rank() + 1 == cluster.world.size()) check_annotations();
    if (cluster.node.is_first()) read_tables();
  });
  shared_tables_.publish();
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
