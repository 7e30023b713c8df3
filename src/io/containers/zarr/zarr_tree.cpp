// A zarr store as a tree of Nodes.
#include <boost/locale/encoding_utf.hpp>

#include "core/text.hpp"
#include "io/bytes/read_ahead.hpp"
#include "io/containers/zarr/zarr_chunks.hpp"

namespace syncyte {
namespace {

template <class T>
std::vector<T> attribute_of(const std::map<std::string, std::vector<T>>& attributes,
                            const std::string& name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? std::vector<T>() : found->second;
}

std::string fixed_width_text(ByteView bytes, const ZarrArray& array) {
  if (array.text == ZarrText::padded) return {bytes.begin(), std::ranges::find(bytes, 0)};
  std::u32string letters;
  for (ByteReader in(bytes); !in.done();) {
    const auto letter = in.value<std::uint32_t>();
    if (letter == 0) break;
    letters += static_cast<char32_t>(array.layout.big_endian ? __builtin_bswap32(letter) : letter);
  }
  return boost::locale::conv::utf_to_utf<char>(letters);
}

class ZarrTree final : public Node {
 public:
  ZarrTree(std::shared_ptr<ZarrStore> store, std::string prefix, ZarrMetadata metadata)
      : store_(std::move(store)), prefix_(std::move(prefix)), metadata_(std::move(metadata)) {}

  const std::string& file_name() const override { return store_->name(); }
  std::string path() const override { return prefix_.substr(0, prefix_.size() - 1); }
  bool is_group() const override { return !metadata_.array; }
  std::vector<std::string> texts_attribute(const std::string& name) const override {
    return attribute_of(metadata_.texts, name);
  }
  std::vector<Index> integers_attribute(const std::string& name) const override {
    return attribute_of(metadata_.integers, name);
  }
  std::vector<Index> shape() const override { return array().shape; }
  std::vector<Index> chunk_shape() const override { return array().chunk; }
  std::optional<ValueType> type() const override { return array().type; }
  void expect_no_gaps() override { gaps_are_losses_ = true; }
  Index bytes_read() const override { return chunks_ ? chunks_->bytes_read() : 0; }

  std::string_view method() const override { return store_->is_remote() ? "http" : "posix"; }

  NodePtr find(const std::string& path) const override {
    if (!is_group()) return nullptr;
    for (const std::string& prefix : prefixes_of(path)) {
      if (auto metadata = read_zarr_metadata(*store_, prefix))
        return std::make_shared<ZarrTree>(store_, prefix, std::move(*metadata));
    }
    return nullptr;
  }

  void will_open(const std::vector<std::string>& children,
                 std::span<const std::string_view> parts) const override {
    std::vector<std::string> paths = children;
    for (int level = 0; level < 3 && store_->is_remote() && is_group(); ++level) {
      for (const std::string& path : paths) {
        for (const std::string& prefix : prefixes_of(path)) {
          for (const char* const file : {"zarr.json", ".zattrs", ".zarray", ".zgroup"})
            store_->will_read(prefix + file, nullptr);
        }
      }
      for (const std::string& path : std::exchange(paths, {})) will_open_below(path, parts, paths);
    }
  }

  void will_read(Box box) override {
    if (!store_->is_remote() || box.size() == 0) return;
    require_readable();
    if (std::exchange(columns_ahead_, box.columns) != box.columns) stored().will_read(box);
    for (const Range rows : ahead().at(box.rows)) stored().will_read({rows, box.columns});
  }

  void expect_rows(Range rows) override {
    if (store_->is_remote()) ahead().expect(rows);
  }

  std::vector<std::string> children() const override {
    std::vector<std::string> names = store_->folders(prefix_);
    std::erase_if(names, [this](const std::string& name) { return !find(name); });
    return names;
  }

  void require_readable() const override {
    if (!array().unknown_codec.empty()) {
      refuse("{}: {} is stored with {}, which syncyte cannot read. Save it with blosc, zstd or gzip.",
             file_name(), printable(path()), in_quotes(array().unknown_codec));
    }
    if (array().element_bytes > max_text_bytes)
      refuse("{}: each value of {} passes the limit of 1 MiB. Shorten or remove it.", file_name(),
             printable(path()));
    if (array().shape.size() > 2) refuse_damaged("has more than two axes");
    chunk_bytes();
  }

  void read(Box box, Numbers out, ThreadTeam* team) override {
    if (box.size() == 0) return;
    will_read(box);
    if (!chunks_) {
      require_readable();
      if (kind() == ValueKind::text || kind() == ValueKind::other) refuse_damaged("does not hold numbers");
      ChunkLayout layout = array().layout;
      layout.type = type().value();
      layout.chunk_rows = along(array().chunk, 0);
      layout.chunk_columns = along(array().chunk, 1);
      chunks_.emplace(
          layout,
          [this](ChunkPlace place, Bytes& bytes) {
            return fetch(place, bytes) ? std::optional(0U) : std::nullopt;
          },
          *this);
    }
    chunks_->read(box, out, team);
  }

  std::vector<std::string> read_texts(Range rows) override {
    if (rows.empty()) return {};
    require_readable();
    if (kind() != ValueKind::text || array().shape.size() > 1) refuse_damaged("is not a column of text");
    will_read({rows});
    const Index chunk_rows = along(array().chunk, 0);
    std::vector<std::string> texts;
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (row / chunk_rows != text_chunk_) load_texts(row / chunk_rows);
      const Index i = row % chunk_rows;
      if (text_bytes_.empty()) {
        texts.push_back(array().text_fill);
      } else if (array().text == ZarrText::counted) {
        texts.emplace_back(text_bytes_.begin() + text_starts_[i] + 4,
                           text_bytes_.begin() + text_starts_[i + 1]);
      } else {
        texts.push_back(fixed_width_text(
            ByteView(text_bytes_).subspan(i * array().element_bytes, array().element_bytes), array()));
      }
    }
    return texts;
  }

 private:
  // Those that the keys of a child may start with. zarr writes a backslash in a name as a slash.
  std::vector<std::string> prefixes_of(std::string path) const {
    std::vector<std::string> prefixes;
    for (bool is_last = false; !is_last; std::ranges::replace(path, '\\', '/')) {
      is_last = path.find('\\') == std::string::npos;
      while (is_last && !prefixes.empty() && path.find("//") != std::string::npos)
        path.erase(path.find("//"), 1);
      if (is_last && !prefixes.empty() && path.ends_with('/')) path.pop_back();
      if (is_last && !prefixes.empty() && path.starts_with('/')) path.erase(0, 1);
      // Names come from the store's own attributes, and must not lead out of it.
      const std::string enclosed = '/' + path + '/';
      if (enclosed.find("/../") == std::string::npos && enclosed.find("//") == std::string::npos &&
          enclosed.find('\0') == std::string::npos)
        prefixes.push_back(prefix_ + path + '/');
    }
    return prefixes;
  }

  // Starts on the first chunk of an array, or adds a group's parts to `next`.
  void will_open_below(const std::string& path, std::span<const std::string_view> parts,
                       std::vector<std::string>& next) const try {
    const NodePtr node = find(path);
    if (!node) return;
    if (!node->is_group()) return node->will_read({{0, std::min<Index>(1, node->rows())}});
    for (const std::string_view part : parts) next.push_back(fmt::format("{}/{}", path, part));
  } catch (const InputError&) {
    return;  // it may never be needed
  }

  [[noreturn]] void refuse_damaged(std::string_view fault) const {
    refuse("{} is damaged: {} {}. Copy or write it again.", file_name(), printable(path()), fault);
  }

  const ZarrArray& array() const {
    if (!metadata_.array) refuse_damaged("is not an array");
    return *metadata_.array;
  }

  Index chunk_bytes() const {
    return checked_chunk_bytes(array().chunk, array().element_bytes, file_name(), path());
  }

  ZarrChunks& stored() {
    if (!stored_) stored_.emplace(store_, prefix_, array());
    return *stored_;
  }

  ReadAhead& ahead() {
    // Some tens of megabytes as they are stored, and not more requests than can be in flight for long.
    constexpr Index most_values = 1 << 24;
    constexpr Index most_files = 256;
    if (!ahead_) {
      const Index width = std::max<Index>(1, along(array().shape, 1)) * (kind() == ValueKind::text ? 16 : 1);
      const Index file_rows =
          std::min(most_values, along(array().chunk, 0) * along(array().chunks_per_shard, 0));
      ahead_.emplace(rows(), std::min(most_values / width, most_files * file_rows));
    }
    return *ahead_;
  }

  // Appends a chunk's stored bytes, if it has any: zarr leaves out a chunk that holds only the fill value.
  bool fetch(ChunkPlace place, Bytes& out) {
    const std::string key = stored().key_of(place);
    const std::optional<Range> bytes = stored().locate(place);
    if (!bytes) {
      // A few zeros at the end may well fill a chunk.
      const Index chunk_rows = along(array().chunk, 0);
      if (!gaps_are_losses_ || std::min(chunk_rows, this->rows() - place[0] * chunk_rows) <= 16) return false;
      refuse(
          "{} is incomplete: a chunk in {} is missing. Copy it again, or if it held only zeros, save it "
          "after eliminate_zeros().",
          file_name(), printable(key));
    }
    if (bytes->size() > (kind() == ValueKind::text ? max_chunk_bytes : 2 * chunk_bytes() + 4096))
      refuse_damaged("has a chunk that is too long");
    store_->read(key, *bytes, out);
    return true;
  }

  void load_texts(Index chunk) {
    text_chunk_ = -1;
    text_bytes_.clear();
    if (Bytes stored; fetch({chunk, 0}, stored)) {
      const bool is_counted = array().text == ZarrText::counted;
      Bytes spare;
      if (!decode_all(array().layout.codecs, 0, stored, text_bytes_, spare,
                      is_counted ? 8 * std::ssize(stored) : chunk_bytes(),
                      is_counted ? max_chunk_bytes : chunk_bytes()) ||
          !(is_counted ? find_text_starts() : std::ssize(text_bytes_) == chunk_bytes())) {
        refuse_damaged("has a chunk that does not decompress");
      }
    }
    text_chunk_ = chunk;
  }

  // The number of texts, then each after its length.
  bool find_text_starts() try {
    ByteReader in(text_bytes_);
    const Index n = in.value<std::uint32_t>();
    text_starts_.assign(1, 4);
    for (Index i = 0; i < n; ++i) {
      in.take(in.value<std::uint32_t>());
      text_starts_.push_back(static_cast<std::int32_t>(in.position() - text_bytes_.data()));
    }
    return n == along(array().chunk, 0);
  } catch (const MalformedBytes&) {
    return false;
  }

  std::shared_ptr<ZarrStore> store_;
  std::string prefix_;  // of its keys
  ZarrMetadata metadata_;
  bool gaps_are_losses_ = false;
  std::optional<ChunkReader> chunks_;
  std::optional<ZarrChunks> stored_;
  std::optional<ReadAhead> ahead_;
  Range columns_ahead_{0, 1};  // those that it was last asked about
  Index text_chunk_ = -1;
  Bytes text_bytes_;  // empty if that chunk is absent
  std::vector<std::int32_t> text_starts_;
};

}  // namespace

NodePtr open_zarr_tree(const std::shared_ptr<ZarrStore>& store) {
  return std::make_shared<ZarrTree>(store, "", read_zarr_metadata(*store, "").value_or(ZarrMetadata{}));
}

}  // namespace syncyte
