#include "io/remote/remote_inputs.hpp"

#include "core/text.hpp"
#include "io/containers/zarr/zarr_metadata.hpp"
#include "io/remote/downloads.hpp"

namespace syncyte {
namespace {

class RemoteFile final : public ByteSource {
 public:
  RemoteFile(const std::string& address, std::shared_ptr<Downloads> downloads)
      : name_(RemoteAddress(address).name()),
        downloads_(std::move(downloads)),
        object_(downloads_->object(address, Downloads::Kind::file)),
        state_(downloads_->state(object_)) {}

  const RemoteState& state() const { return state_; }
  const std::string& name() const override { return name_; }
  Index size() const override { return state_.size; }

  void read(Index offset, std::span<std::uint8_t> out) override {
    fetch_ahead({offset, offset + std::ssize(out)});
    downloads_->read(object_, offset, out);
  }

 private:
  // Reads that follow one another, with the gaps that HDF5's own records and other arrays leave.
  struct Run {
    Index end;
    Index bytes = 0;
    Index fetched_until = 0;
  };

  // HDF5 does not say what it will want, so a run is expected to go on for half as long again.
  void fetch_ahead(Range wanted) {
    constexpr Index widest_gap = 1 << 20;
    constexpr Index least_run = 256 << 10;
    constexpr Index most_ahead = 32 << 20;
    constexpr std::size_t most_runs = 8;
    const auto known = std::ranges::find_if(
        runs_, [&](const Run& run) { return std::abs(wanted.begin - run.end) <= widest_gap; });
    if (known == runs_.end()) {
      runs_.push_front({wanted.begin});
      if (runs_.size() > most_runs) runs_.pop_back();
    } else {
      runs_.splice(runs_.begin(), runs_, known);
    }
    Run& run = runs_.front();
    run.bytes += std::clamp<Index>(wanted.end - run.end, 0, wanted.size());
    run.end = std::max(run.end, wanted.end);
    const Range ahead{std::max(run.end, run.fetched_until), run.end + std::min(most_ahead, run.bytes / 2)};
    if (run.bytes < least_run || ahead.end - ahead.begin < least_run / 2) return;
    run.fetched_until = ahead.end;
    downloads_->will_read(object_, [ahead](Index) { return std::vector{ahead}; });
  }

  std::string name_;
  std::shared_ptr<Downloads> downloads_;
  Downloads::Object& object_;
  RemoteState state_;
  std::list<Run> runs_;  // the latest first
};

class RemoteStore final : public ZarrStore {
 public:
  RemoteStore(const std::string& address, std::shared_ptr<Downloads> downloads)
      : address_(address), downloads_(std::move(downloads)) {}

  // Whether it is a store at all.
  bool find_root() {
    for (const char* const key : {"zarr.json", ".zgroup", ".zattrs", ".zmetadata"}) will_read(key, nullptr);
    format_ = size("zarr.json") ? 3 : 2;
    if (format_ == 2 && !size(".zgroup")) return false;
    consolidated_ = read_consolidated(*this);
    return true;
  }
  const RemoteState& state_of(const std::string& key) { return downloads_->state(object(key)); }

  const std::string& name() const override { return address_.name(); }
  bool is_remote() const override { return true; }

  std::optional<Index> size(const std::string& key) override {
    if (is_known(key))
      return consolidated_.contains(key) ? std::optional(std::ssize(consolidated_[key])) : std::nullopt;
    const RemoteState& state = state_of(key);
    if (state.is_present()) return state.size;
    if (state.presence == RemoteState::Presence::absent || format_of(key) != 0) return std::nullopt;
    // It may be a chunk of zeros, which zarr leaves out, or it may not.
    refuse(
        "{} S3 says the same of an object that is absent, unless the bucket may be listed. Allow that, or "
        "download the store.",
        state.refusal);
  }

  void read(const std::string& key, Range bytes, Bytes& out) override {
    if (is_known(key)) return append(out, bytes_of(slice(consolidated_.at(key), bytes)));
    out.resize(out.size() + bytes.size());
    downloads_->read(object(key), bytes.begin, std::span(out).last(bytes.size()));
  }

  void will_read(const std::string& key, const LocateBytes& locate) override {
    if (is_known(key)) return;
    Downloads::Object& wanted = object(key);
    // The job cannot outlive the downloads, whose threads run it.
    downloads_->will_read(wanted, [&downloads = *downloads_, &wanted, locate](Index size) {
      if (!locate) return std::vector<Range>{{0, size}};
      return locate(size, [&](Range bytes) {
        Bytes out(bytes.size());
        downloads.read(wanted, bytes.begin, out);
        return out;
      });
    });
  }

  std::vector<std::string> folders(const std::string& prefix) override {
    if (consolidated_.empty()) {
      if (!listings_.contains(prefix))
        listings_[prefix] = list_folders(RemoteAddress(address_.below(prefix)));
      return listings_[prefix];
    }
    return folders_among(consolidated_, prefix);
  }

 private:
  // The version of zarr whose metadata a key is, or 0 for a chunk.
  static int format_of(const std::string& key) {
    const std::string_view file = std::string_view(key).substr(key.rfind('/') + 1);
    if (file == "zarr.json") return 3;
    return file.starts_with(".z") ? 2 : 0;
  }

  // Whether the root has told all about it.
  bool is_known(const std::string& key) const {
    return format_ != 0 && format_of(key) != 0 && (format_of(key) != format_ || !consolidated_.empty());
  }

  Downloads::Object& object(const std::string& key) {
    return downloads_->object(address_.below(key), Downloads::Kind::part_of_store);
  }

  RemoteAddress address_;
  std::shared_ptr<Downloads> downloads_;
  int format_ = 0;
  std::map<std::string, std::string> consolidated_;
  std::map<std::string, std::vector<std::string>> listings_;
};

bool is_named_as_file(const RemoteAddress& address) {
  const std::string name = lower_case(address.name());
  return std::ranges::any_of(std::array{".h5ad", ".h5mu", ".h5", ".hdf5", ".loom"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

std::shared_ptr<RemoteStore> find_store(const std::string& address,
                                        const std::shared_ptr<Downloads>& downloads) {
  auto store = std::make_shared<RemoteStore>(address, downloads);
  return store->find_root() ? store : nullptr;
}

bool is_hdf5_file(RemoteFile& file) {
  return file.state().is_present() && Hdf5Node::is_hdf5(file);
}

}  // namespace

// The name says only which is looked for first.
RemoteInput open_remote(const std::string& address, const std::shared_ptr<Downloads>& downloads) {
  const RemoteAddress where(address);
  const bool is_store_likely = where.is_folder() || where.name().ends_with(".zarr");
  if (auto store = is_store_likely ? find_store(address, downloads) : nullptr) return {.store = store};
  if (where.is_folder()) {
    const RemoteState root = RemoteStore(address, downloads).state_of("zarr.json");
    if (root.presence == RemoteState::Presence::denied) throw InputError(root.refusal);
    refuse(
        "{} is not a zarr store, nor an annbatch collection. Give the address of one, or of a file: "
        "s3://BUCKET/KEY.",
        where.name());
  }
  const auto file = std::make_shared<RemoteFile>(address, downloads);
  if (is_hdf5_file(*file)) return {.file = file};
  if (auto store = is_store_likely || (is_named_as_file(where) && file->state().is_present())
                       ? nullptr
                       : find_store(address, downloads))
    return {.store = store};
  if (!file->state().is_present()) throw InputError(file->state().refusal);
  if (file->size() == 0) refuse("{} is empty. Upload it again.", where.name());
  refuse(
      "{} is not HDF5, and only zarr stores and h5ad, h5mu, loom and 10x HDF5 files are read from an "
      "address. Download it first.",
      where.name());
}

// Not every server lists a folder, so the names are tried, until a whole batch of them is absent.
std::vector<std::string> remote_datasets(const std::string& address) {
  const RemoteAddress where(address);
  if (is_named_as_file(where)) return {};
  Downloads downloads;
  struct Naming {
    const char* ending;
    const char* marker;
  };
  const auto object = [&](Naming naming, Index number) -> Downloads::Object& {
    return downloads.object(where.below(fmt::format("dataset_{}{}{}", number, naming.ending, naming.marker)),
                            Downloads::Kind::file);
  };
  constexpr std::array<Naming, 5> namings{
      {{"", "/zarr.json"}, {"", "/.zgroup"}, {".zarr", "/zarr.json"}, {".zarr", "/.zgroup"}, {".h5ad", ""}}};
  // A server that answers for a name that nobody would give answers for all.
  Downloads::Object& absurd = object({".zarr", "/zarr.json"}, -1);
  downloads.will_read(absurd);
  for (const Naming naming : namings) downloads.will_read(object(naming, 0));
  std::vector<std::string> datasets;
  try {
    if (downloads.state(absurd).is_present()) return {};
  } catch (const InputError&) {
    return {};  // opening the address itself will say what is wrong
  }
  const auto naming = std::ranges::find_if(
      namings, [&](Naming each) { return downloads.state(object(each, 0)).is_present(); });
  constexpr auto batch = static_cast<Index>(most_requests);
  for (Index first = 0, before = -1;
       naming != namings.end() && std::exchange(before, std::ssize(datasets)) < std::ssize(datasets);
       first += batch) {
    for (Index number = first; number < first + batch; ++number) downloads.will_read(object(*naming, number));
    for (Index number = first; number < first + batch; ++number) {
      if (downloads.state(object(*naming, number)).is_present())
        datasets.push_back(where.below(fmt::format("dataset_{}{}", number, naming->ending)));
    }
  }
  return datasets;
}

}  // namespace syncyte
