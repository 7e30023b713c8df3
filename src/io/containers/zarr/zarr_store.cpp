#include "io/containers/zarr/zarr_store.hpp"

#include <zip.h>

#include <array>
#include <map>

#include "core/text.hpp"
#include "io/bytes/files.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 2> group_markers{"zarr.json", ".zgroup"};

class FolderStore final : public ZarrStore {
 public:
  FolderStore(fs::path folder, std::shared_ptr<InputWatch> watch)
      : folder_(std::move(folder)), name_(printable(folder_.string())), watch_(std::move(watch)) {}

  const std::string& name() const override { return name_; }

  std::optional<Index> size(const std::string& key) override {
    watch_->note(folder_ / key);
    std::error_code error;
    const auto bytes = fs::file_size(folder_ / key, error);
    if (!error) return static_cast<Index>(bytes);
    // Only a file that is surely absent may be taken for a chunk of zeros.
    if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) {
      if (!fs::is_symlink(folder_ / key, error)) return std::nullopt;
      refuse("{}: {} is a link to nothing. Fetch or copy the store again.", name_, printable(key));
    }
    refuse("{}: {} could not be read: {}. Check the store and its permissions.", name_, printable(key),
           error.message());
  }

  void read(const std::string& key, Range bytes, Bytes& out) override {
    out.resize(out.size() + bytes.size());
    BinaryFile::open(folder_ / key).read(bytes.begin, std::span(out).last(bytes.size()));
  }

  std::vector<std::string> folders(const std::string& prefix) override {
    std::vector<std::string> names;
    std::error_code error;
    for (const auto& entry : fs::directory_iterator(folder_ / prefix, error)) {
      if (entry.is_directory(error)) names.push_back(entry.path().filename().string());
    }
    std::ranges::sort(names);
    return names;
  }

 private:
  fs::path folder_;
  std::string name_;
  std::shared_ptr<InputWatch> watch_;
};

class ZipStore final : public ZarrStore {
 public:
  explicit ZipStore(const fs::path& path)
      : name_(printable(path.string())), archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
    if (!archive_) refuse("{} is a truncated or damaged zip file. Copy or download it again.", name_);
    // A key that zarr wrote twice is in the archive twice, and the later counts.
    for (Index i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      if (const char* const key = zip_get_name(archive_.get(), i, ZIP_FL_ENC_RAW)) entries_[key] = i;
    }
  }

  // Zipping a folder puts its name before every key.
  bool find_root() {
    std::optional<std::string> shortest;
    for (const auto& [key, index] : entries_) {
      const std::size_t start = key.rfind('/') + 1;
      if (std::ranges::count(group_markers, std::string_view(key).substr(start)) > 0 &&
          (!shortest || start < shortest->size()))
        shortest = key.substr(0, start);
    }
    root_ = shortest.value_or("");
    return shortest.has_value();
  }

  const std::string& name() const override { return name_; }

  std::optional<Index> size(const std::string& key) override {
    const auto entry = entries_.find(root_ + key);
    if (entry == entries_.end()) return std::nullopt;
    return static_cast<Index>(status(entry->second).size);
  }

  void read(const std::string& key, Range bytes, Bytes& out) override {
    const Index index = entries_.at(root_ + key);
    const zip_stat_t stored = status(index);
    const bool seekable = stored.comp_method == ZIP_CM_STORE;
    // A compressed entry can only be read forwards, so the few that are in use stay open.
    if (readers_.size() > 4) readers_.clear();
    Reader& reader = readers_[index];
    if (!reader.file || bytes.begin < reader.position)
      reader = {{zip_fopen_index(archive_.get(), index, 0), zip_fclose}, 0};
    if (!reader.file)
      refuse("{}: {} cannot be read: {}. Unzip the store.", name_, printable(key),
             zip_strerror(archive_.get()));
    const auto require = [&](bool done) {
      if (done) return;
      readers_.erase(index);
      refuse("{} is damaged at {}. Copy or download it again.", name_, printable(key));
    };
    if (seekable && reader.position != bytes.begin) {
      require(zip_fseek(reader.file.get(), bytes.begin, SEEK_SET) == 0);
      reader.position = bytes.begin;
    }
    // In steps, because the size is only what the archive claims.
    const std::size_t kept = out.size();
    while (reader.position < bytes.end) {
      const bool skipping = reader.position < bytes.begin;
      const Index step = std::min<Index>((skipping ? bytes.begin : bytes.end) - reader.position, 1 << 20);
      out.resize(out.size() + step);
      require(zip_fread(reader.file.get(), &out[out.size() - step], step) == step);
      reader.position += step;
      if (skipping) out.resize(kept);
    }
    // Reading past the end makes the library compare the checksum.
    std::uint8_t beyond = 0;
    if (bytes.begin == 0 && std::cmp_equal(bytes.end, stored.size))
      require(zip_fread(reader.file.get(), &beyond, 1) == 0);
  }

  std::vector<std::string> folders(const std::string& prefix) override {
    return folders_among(entries_, root_ + prefix);
  }

 private:
  struct Reader {
    std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file{nullptr, zip_fclose};
    Index position = 0;
  };

  zip_stat_t status(Index index) const {
    zip_stat_t result{};
    if (zip_stat_index(archive_.get(), index, 0, &result) != 0 || !std::in_range<Index>(result.size))
      refuse("{} is a damaged zip file. Copy or download it again.", name_);
    return result;
  }

  std::string name_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive_;
  std::map<std::string, Index> entries_;
  std::string root_;
  std::map<Index, Reader> readers_;
};

}  // namespace

std::shared_ptr<ZarrStore> open_folder_store(const fs::path& folder, std::shared_ptr<InputWatch> watch) {
  auto store = std::make_shared<FolderStore>(folder, std::move(watch));
  const bool is_group = std::ranges::any_of(
      group_markers, [&](std::string_view key) { return store->size(std::string(key)).has_value(); });
  return is_group ? store : nullptr;
}

std::shared_ptr<ZarrStore> open_zip_store(const fs::path& path) {
  auto store = std::make_shared<ZipStore>(path);
  return store->find_root() ? store : nullptr;
}

}  // namespace syncyte
