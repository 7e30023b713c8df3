// An atlas as a zarr store of version 2.
#include <blosc.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/hdf5_support.hpp"
#include "io/containers/node.hpp"
#include "io/write/atlas_writer.hpp"

namespace syncyte {
namespace {

using Metadata = nlohmann::ordered_json;

constexpr Index zarr_chunk_bytes = 2 << 20;
constexpr Index zarr_chunk_texts = 1 << 16;

// The folder, and a copy of every node's metadata for its root.
class ZarrFolder {
 public:
  ZarrFolder(std::filesystem::path folder, bool compress) : folder_(std::move(folder)), compress_(compress) {}

  // Each `node` is empty for the root, and otherwise ends with a slash.
  void add_group(const std::string& node, const Metadata& attributes) {
    describe(node, ".zgroup", {{"zarr_format", 2}});
    describe(node, ".zattrs", attributes);
  }

  void add_array(const std::string& node, const std::string& dtype, const std::vector<Index>& shape,
                 Index chunk_rows, const Metadata& attributes) {
    std::vector<Index> chunks = shape;
    if (!chunks.empty()) chunks[0] = chunk_rows;
    const Metadata blosc{
        {"id", "blosc"}, {"cname", "lz4"}, {"clevel", level}, {"shuffle", BLOSC_SHUFFLE}, {"blocksize", 0}};
    describe(node, ".zarray",
             {{"zarr_format", 2},
              {"shape", shape},
              {"chunks", chunks},
              {"dtype", dtype},
              {"order", "C"},
              {"fill_value", nullptr},
              {"compressor", compress_ ? blosc : Metadata()},
              {"filters", dtype == "|O" ? Metadata::array({Metadata{{"id", "vlen-utf8"}}}) : Metadata()}});
    describe(node, ".zattrs", attributes);
  }

  void make(const std::string& node) const { std::filesystem::create_directories(folder_ / node); }

  // Threads may call it at once.
  void write_chunk(const std::string& key, ByteView bytes, Index element_bytes) const {
    Bytes packed(compress_ ? bytes.size() + BLOSC_MAX_OVERHEAD : 0);
    if (compress_) {
      const int size = blosc_compress_ctx(level, BLOSC_SHUFFLE, element_bytes, bytes.size(), bytes.data(),
                                          packed.data(), packed.size(), "lz4", 0, 1);
      if (size <= 0) fail("Blosc could not compress {}. Give --compress false.", printable(key));
      bytes = std::span(packed).first(size);
    }
    BinaryFile::open_for_update(folder_ / key).write(0, bytes);
  }

  void finish() const {
    write_text_file(folder_ / ".zmetadata", text_of({{"zarr_consolidated_format", 1}, {"metadata", all_}}));
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_)) sync_file(entry.path());
  }

 private:
  static constexpr int level = 5;

  static std::string text_of(const Metadata& json) {
    return json.dump(-1, ' ', true, Metadata::error_handler_t::replace);
  }

  void describe(const std::string& node, const char* file, const Metadata& json) {
    make(node);
    write_text_file(folder_ / node / file, text_of(all_[node + file] = json));
  }

  std::filesystem::path folder_;
  bool compress_;
  Metadata all_;
};

// An array of numbers whose length is known once it is written.
class GrowingArray {
 public:
  GrowingArray(ZarrFolder& folder, std::string node, ValueType type, ThreadTeam& team)
      : folder_(folder), node_(std::move(node)), type_(type), team_(team) {
    folder.make(node_);
  }

  void append(ByteView values) {
    n_bytes_ += std::ssize(values);
    cut_into_chunks(pending_, values, zarr_chunk_bytes, [&](ByteView chunks) {
      const Index n = std::ssize(chunks) / zarr_chunk_bytes;
      team_.run([&](int thread) {
        for (Index i = thread; i < n; i += team_.size())
          write(n_chunks_ + i, chunks.subspan(i * zarr_chunk_bytes, zarr_chunk_bytes));
      });
      n_chunks_ += n;
    });
  }

  void finish(const std::string& dtype) {
    if (!pending_.empty()) {
      pending_.resize(zarr_chunk_bytes);
      write(n_chunks_, pending_);
    }
    folder_.add_array(node_, dtype, {n_bytes_ / value_bytes(type_)}, zarr_chunk_bytes / value_bytes(type_),
                      Metadata::object());
  }

 private:
  void write(Index number, ByteView chunk) const {
    folder_.write_chunk(node_ + std::to_string(number), chunk, value_bytes(type_));
  }

  ZarrFolder& folder_;
  std::string node_;
  ValueType type_;
  ThreadTeam& team_;
  Bytes pending_;
  Index n_bytes_ = 0;
  Index n_chunks_ = 0;
};

std::string dtype_of(ValueType type) {
  constexpr std::array names{"|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2",
                             "<u4", "<u8", "<f2", "<f4", "<f8", "|O"};
  return names.at(static_cast<std::size_t>(type));
}

// Those that our h5ad files have.
Metadata attributes_of(const Hdf5Node& node) {
  Metadata attributes = Metadata::object();
  for (const char* const name : {"encoding-type", "encoding-version", "_index", "na-value"}) {
    if (node.has_attribute(name)) attributes[name] = node.text_attribute(name);
  }
  if (node.has_attribute("column-order")) attributes["column-order"] = node.texts_attribute("column-order");
  if (node.has_attribute("ordered"))
    attributes["ordered"] = hdf5_tree(node)->integers_attribute("ordered").at(0) != 0;
  return attributes;
}

// A whole chunk, though `rows` may be fewer. Texts are their number, and then each after its length.
Bytes read_chunk(const Hdf5Node& array, ValueType type, Range rows, Index chunk_rows, Index width) {
  Bytes bytes;
  if (type == ValueType::text) {
    std::vector<std::string> texts = array.read_texts(rows);
    texts.resize(chunk_rows);
    append_value(bytes, static_cast<std::uint32_t>(chunk_rows));
    for (const std::string& text : texts) {
      append_value(bytes, static_cast<std::uint32_t>(text.size()));
      append(bytes, bytes_of(std::span(text)));
    }
    return bytes;
  }
  bytes.resize(chunk_rows * width * value_bytes(type));
  const RowSelection selection(array, rows, rows.size() * width);
  const ScopedId stored(H5Dget_type(array.id()));
  array.checked(
      H5Dread(array.id(), stored, selection.in_memory, selection.in_file, H5P_DEFAULT, bytes.data()));
  return bytes;
}

void copy_array(const Hdf5Node& array, const std::string& node, ZarrFolder& folder) {
  const ValueType type = hdf5_tree(array)->type().value();
  const std::vector<Index> shape = array.shape();
  const Range all{0, shape.empty() ? 1 : shape[0]};
  const Index width = shape.size() == 2 ? shape[1] : 1;
  const Index element_bytes = std::max<Index>(1, value_bytes(type));
  const Index chunk_rows = std::clamp<Index>(
      all.size(), 1,
      type == ValueType::text ? zarr_chunk_texts : divide_up(zarr_chunk_bytes, width * element_bytes));
  folder.add_array(node, dtype_of(type), shape, chunk_rows, attributes_of(array));
  for (Index i = 0; i < all.pieces(chunk_rows); ++i) {
    folder.write_chunk(fmt::format("{}{}{}", node, i, shape.size() == 2 ? ".0" : ""),
                       read_chunk(array, type, all.piece(i, chunk_rows), chunk_rows, width), element_bytes);
  }
}

// Each name becomes that of a folder.
void require_folder_names(const Hdf5Node& group) {
  constexpr std::size_t longest = 255;
  for (const std::string& name : group.children()) {
    if (name == ".." || name.starts_with(".z") || name.size() > longest ||
        name.find('\\') != std::string::npos)
      refuse("A zarr store cannot hold a column called {}. Rename it, or end --out with .h5ad.",
             in_quotes(name));
    if (group[name].is_group()) require_folder_names(group[name]);
  }
}

void copy_group(const Hdf5Node& group, const std::string& node, ZarrFolder& folder) {
  folder.add_group(node, attributes_of(group));
  for (const std::string& name : group.children())
    (group[name].is_group() ? copy_group : copy_array)(group[name], node + name + '/', folder);
}

class ZarrAtlas final : public AtlasWriter {
 public:
  explicit ZarrAtlas(const Setup& setup)
      : annotations_(setup.annotations),
        folder_(setup.out, setup.compress),
        arrays_{{{folder_, "X/indptr/", types[0], setup.team},
                 {folder_, "X/indices/", types[1], setup.team},
                 {folder_, "X/data/", types[2], setup.team}}} {
    require_folder_names(Hdf5Node::open(annotations_));
    folder_.add_group("X/", {{"encoding-type", "csr_matrix"},
                             {"encoding-version", "0.1.0"},
                             {"shape", {setup.n_cells, setup.n_genes}}});
  }

  void append(CsrPart part, ByteView values) override {
    arrays_.at(static_cast<std::size_t>(part)).append(values);
  }

  void finish_counts() override {
    for (std::size_t i = 0; i < arrays_.size(); ++i) arrays_.at(i).finish(dtype_of(types.at(i)));
  }

  void finish() override {
    copy_group(Hdf5Node::open(annotations_), "", folder_);
    folder_.finish();
  }

 private:
  static constexpr std::array types{ValueType::int64, ValueType::int32, ValueType::float32};

  std::filesystem::path annotations_;
  ZarrFolder folder_;
  std::array<GrowingArray, 3> arrays_;
};

}  // namespace

std::unique_ptr<AtlasWriter> zarr_atlas_writer(const AtlasWriter::Setup& setup) {
  return std::make_unique<ZarrAtlas>(setup);
}

}  // namespace syncyte
