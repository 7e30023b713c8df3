// An HDF5 file as a tree of Nodes.
#include <array>
#include <bit>

#include "core/text.hpp"
#include "io/bytes/byte_source.hpp"
#include "io/containers/chunk_reader.hpp"
#include "io/containers/hdf5/hdf5_drivers.hpp"
#include "io/containers/plain_array.hpp"

namespace syncyte {
namespace {

// How a file was opened.
struct Hdf5Origin {
  std::filesystem::path path;  // empty if MPI-IO cannot open it
  std::string_view method = "posix";
};

// Only the library can tell a chunk that was never written from a damaged index of chunks.
struct ChunkNotFound : std::exception {};

// From the bits of 32-bit integers. The library would convert them one at a time, on one thread.
void convert_in_place(std::span<float> values, ThreadTeam& team) {
  team.run([&](int thread) {
    for (float& value : slice(values, Range{0, std::ssize(values)}.part(thread, team.size())))
      value = static_cast<float>(std::bit_cast<std::int32_t>(value));
  });
}

std::optional<ValueType> value_type_of(hid_t type) {
  const auto bytes = static_cast<Index>(H5Tget_size(type));
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
      return integer_type(bytes, H5Tget_sign(type) == H5T_SGN_2);
    case H5T_FLOAT:
      return bytes > 4 ? ValueType::float64 : bytes == 4 ? ValueType::float32 : ValueType::float16;
    case H5T_STRING:
      return ValueType::text;
    case H5T_ENUM:  // h5py's booleans. R's have a third member, NA, and h5py reads those as integers.
      return H5Tget_nmembers(type) == 2 ? ValueType::boolean : value_type_of(ScopedId(H5Tget_super(type)));
    default:
      return std::nullopt;
  }
}

bool is_native(hid_t type) {
  return std::ranges::any_of(
      std::array{H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_INT8, H5T_NATIVE_UINT8, H5T_NATIVE_INT16,
                 H5T_NATIVE_UINT16, H5T_NATIVE_INT32, H5T_NATIVE_UINT32, H5T_NATIVE_INT64, H5T_NATIVE_UINT64},
      [type](hid_t native) { return H5Tequal(type, native) > 0; });
}

class Hdf5Tree final : public Node {
 public:
  Hdf5Tree(Hdf5Node node, Hdf5Origin origin, std::string field = "")
      : node_(std::move(node)), origin_(std::move(origin)), field_(std::move(field)) {}

  const std::string& file_name() const override { return node_.file_name(); }
  std::string path() const override { return field_.empty() ? node_.name() : node_.name() + "/" + field_; }
  bool is_group() const override { return node_.is_group(); }
  std::vector<std::string> children() const override {
    return is_group() ? node_.children() : std::vector<std::string>();
  }
  std::vector<std::string> texts_attribute(const std::string& name) const override {
    return node_.texts_attribute(name);
  }
  std::optional<ValueType> type() const override { return value_type_of(stored_type()); }
  Index bytes_read() const override { return bytes_read_ + (chunks_ ? chunks_->bytes_read() : 0); }
  std::string_view method() const override { return origin_.method; }

  NodePtr find(const std::string& path) const override {
    if (!node_.has(path)) return nullptr;
    auto child = std::make_shared<Hdf5Tree>(node_[path], origin_);
    if (child->is_group()) return child;
    // The library's cache must hold one chunk, or a column read in slabs is decompressed again for each.
    auto bytes = static_cast<double>(child->record_bytes());
    for (const Index size : child->chunk_shape()) bytes *= static_cast<double>(size);
    if (bytes <= 1 << 20 || bytes > max_chunk_bytes || child->node_.filters().empty()) return child;
    child.reset();
    const ScopedId access(H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk_cache(access, 7, static_cast<std::size_t>(bytes), 1.0);
    return std::make_shared<Hdf5Tree>(node_.adopt(H5Dopen2(node_.id(), path.c_str(), access)), origin_);
  }

  std::vector<Index> integers_attribute(const std::string& name) const override {
    return node_.texts_attribute(name).empty() ? node_.numbers_attribute<Index>(name) : std::vector<Index>();
  }

  std::vector<Index> shape() const override {
    std::vector<Index> sizes = node_.shape();
    if (std::ranges::any_of(sizes, [](Index size) { return size < 0 || size > Index{1} << 56; }))
      refuse("{} is damaged: {} has an impossible size. Write it again.", file_name(), printable(path()));
    return sizes;
  }

  std::vector<Index> chunk_shape() const override {
    const ScopedId creation(node_.checked(H5Dget_create_plist(node_.id())));
    if (H5Pget_layout(creation) != H5D_CHUNKED) return {};
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    return {sizes.begin(), sizes.begin() + node_.checked(H5Pget_chunk(creation, sizes.size(), sizes.data()))};
  }

  void require_readable() const override {
    if (!node_.filters().empty()) checked_chunk_bytes(chunk_shape(), record_bytes(), file_name(), path());
    if (record_bytes() > max_text_bytes) {
      refuse("{}: each value of {} takes {}, and the limit is 1 MiB. Shorten or remove it.", file_name(),
             printable(path()), format_bytes(record_bytes()));
    }
  }

  void read(Box box, Numbers out, ThreadTeam* team) override {
    if (box.size() == 0) return;
    if (!std::exchange(prepared_, true)) prepare_chunks();
    if (chunks_ && !chunks_have_gaps_) {
      try {
        return chunks_->read(box, out, team);
      } catch (const ChunkNotFound&) {
        chunks_have_gaps_ = true;
      }
    }
    if (team != nullptr && has_plain_array()) {
      bytes_read_ += box.size() * record_bytes();
      return plain_.value().read(box.rows, out, *team);
    }
    if (const auto* reals = std::get_if<std::span<float>>(&out);
        reals && team != nullptr && type() == ValueType::int32) {
      read_by_library(box, H5T_NATIVE_INT32, reals->data());
      return convert_in_place(reals->first(box.size()), *team);
    }
    std::visit(
        [&]<class T>(std::span<T> numbers) {
          const bool keeps_bits = std::is_same_v<T, Index> && type() == ValueType::uint64;
          read_by_library(box, keeps_bits ? H5T_NATIVE_UINT64 : native_type<T>(), numbers.data());
        },
        out);
  }

  std::vector<std::string> read_texts(Range rows) override {
    if (rows.empty()) return {};
    if (type() != ValueType::text)
      refuse("{} is damaged: {} is not text. Write it again.", file_name(), printable(path()));
    std::vector<std::string> texts;
    const Index piece_rows = divide_up(1 << 20, record_bytes());
    for (Index i = 0; i < rows.pieces(piece_rows); ++i) {
      const Range piece = rows.piece(i, piece_rows);
      std::ranges::move(read_strings(stored_type(), piece.size(),
                                     [&](hid_t type, void* out) { read_by_library({piece}, type, out); }),
                        std::back_inserter(texts));
    }
    return texts;
  }

  std::vector<std::string> fields() const override {
    const ScopedId type = stored_type();
    std::vector<std::string> names;
    for (int i = 0; H5Tget_class(type) == H5T_COMPOUND && i < H5Tget_nmembers(type); ++i) {
      char* const name = H5Tget_member_name(type, i);
      names.emplace_back(name == nullptr ? "" : name);
      H5free_memory(name);
    }
    return names;
  }

  NodePtr field(const std::string& name) const override {
    return std::make_shared<Hdf5Tree>(node_, origin_, name);
  }

  NodePtr open_together(const Communicator& ranks) const override {
    if (origin_.path.empty()) return nullptr;
    auto root = Hdf5Node::open_together(origin_.path, ranks, false);
    return root ? std::make_shared<Hdf5Tree>(std::move(*root), Hdf5Origin{{}, "mpi-io"}) : nullptr;
  }

 private:
  // Of the field, if this is one.
  ScopedId stored_type() const {
    ScopedId whole(node_.checked(H5Dget_type(node_.id())));
    if (field_.empty()) return whole;
    return ScopedId(
        node_.checked(H5Tget_member_type(whole, node_.checked(H5Tget_member_index(whole, field_.c_str())))));
  }

  Index record_bytes() const {
    const ScopedId type(node_.checked(H5Dget_type(node_.id())));
    // In the file, text of any length is a reference of 16 bytes.
    return H5Tis_variable_str(type) > 0 ? 16 : std::max<Index>(1, static_cast<Index>(H5Tget_size(type)));
  }

  void read_by_library(Box box, hid_t memory_type, void* out) {
    const ScopedId in_file(node_.checked(H5Dget_space(node_.id())));
    const int n_axes = H5Sget_simple_extent_ndims(in_file);
    if (n_axes > 2)
      refuse("{} is damaged: {} has {} axes. Write it again.", file_name(), printable(path()), n_axes);
    const std::array start{static_cast<hsize_t>(box.rows.begin), static_cast<hsize_t>(box.columns.begin)};
    const std::array count{static_cast<hsize_t>(box.rows.size()), static_cast<hsize_t>(box.columns.size())};
    if (n_axes > 0)
      node_.checked(
          H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    const ScopedId in_memory(H5Screate_simple(std::max(1, n_axes), count.data(), nullptr));
    const ScopedId record(field_.empty() ? H5Tcopy(memory_type)
                                         : H5Tcreate(H5T_COMPOUND, H5Tget_size(memory_type)));
    if (!field_.empty()) node_.checked(H5Tinsert(record, field_.c_str(), 0, memory_type));
    node_.checked(H5Dread(node_.id(), record, in_memory, in_file, H5P_DEFAULT, out));
    bytes_read_ += box.size() * static_cast<Index>(H5Tget_size(stored_type()));
  }

  bool has_plain_array() {
    if (!std::exchange(was_located_, true) && !origin_.path.empty() && field_.empty() &&
        is_native(stored_type())) {
      if (auto found = PlainArray::locate(node_, type().value(), chunk_shape(), origin_.path))
        plain_.emplace(std::move(*found));
    }
    return plain_.has_value();
  }

  // Unusual types and filters are left to the library.
  void prepare_chunks() {
    require_readable();
    const std::vector<Index> chunk = chunk_shape();
    if (!field_.empty() || chunk.empty() || chunk.size() > 2 || !is_native(stored_type())) return;
    ChunkLayout layout{
        .type = type().value(), .chunk_rows = chunk[0], .chunk_columns = chunk.size() == 2 ? chunk[1] : 1};
    const ScopedId creation(node_.checked(H5Dget_create_plist(node_.id())));
    for (const int filter : node_.filters()) {
      const auto kind = codec_of_filter(filter);
      if (!kind) return;
      std::array<unsigned, 32> settings{};
      std::size_t n = settings.size();
      node_.checked(
          H5Pget_filter2(creation, layout.codecs.size(), nullptr, &n, settings.data(), 0, nullptr, nullptr));
      layout.codecs.push_back({*kind,
                               value_bytes(layout.type),
                               {settings.begin(), settings.begin() + std::min(n, settings.size())}});
    }
    if (layout.codecs.empty()) return;
    const auto fetch = [this, rows = layout.chunk_rows, columns = layout.chunk_columns](ChunkPlace place,
                                                                                        Bytes& out) {
      const std::array offset{static_cast<hsize_t>(place[0] * rows),
                              static_cast<hsize_t>(place[1] * columns)};
      hsize_t size = 0;
      const bool found = H5Dget_chunk_storage_size(node_.id(), offset.data(), &size) >= 0;
      rethrow_source_failure();
      if (!found || size == 0 || std::cmp_greater(size, 16 * rows * columns + 4096)) throw ChunkNotFound();
      out.resize(out.size() + size);
      std::uint32_t skipped = 0;
      node_.checked(H5Dread_chunk(node_.id(), H5P_DEFAULT, offset.data(), &skipped, &out[out.size() - size]));
      return std::optional(skipped);
    };
    chunks_.emplace(std::move(layout), fetch, *this);
  }

  Hdf5Node node_;
  Hdf5Origin origin_;
  std::string field_;
  bool prepared_ = false;
  std::optional<ChunkReader> chunks_;
  bool chunks_have_gaps_ = false;
  bool was_located_ = false;
  std::optional<PlainArray> plain_;
  Index bytes_read_ = 0;
};

}  // namespace

NodePtr open_hdf5_tree(const std::filesystem::path& path) {
  return std::make_shared<Hdf5Tree>(Hdf5Node::open(path), Hdf5Origin{path});
}

NodePtr open_hdf5_tree(const std::shared_ptr<ByteSource>& source) {
  return std::make_shared<Hdf5Tree>(Hdf5Node::open(source), Hdf5Origin{{}, "http"});
}

NodePtr hdf5_tree(Hdf5Node node) {
  return std::make_shared<Hdf5Tree>(std::move(node), Hdf5Origin{});
}

}  // namespace syncyte
