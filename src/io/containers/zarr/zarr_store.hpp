#pragma once

#include <filesystem>

#include "io/bytes/input_watch.hpp"
#include "io/containers/node.hpp"

namespace syncyte {

// The files of a zarr store, by their paths within it.
class ZarrStore {
 public:
  virtual ~ZarrStore() = default;

  virtual const std::string& name() const = 0;  // for messages
  // Nothing if there is no such file.
  virtual std::optional<Index> size(const std::string& key) = 0;
  // Appends bytes that lie within the file.
  virtual void read(const std::string& key, Range bytes, Bytes& out) = 0;
  // The folders in the one at `prefix`, which is empty or ends with a slash. Sorted.
  virtual std::vector<std::string> folders(const std::string& prefix) = 0;

  // Whether each read takes a request, so that it pays to say what will be read.
  virtual bool is_remote() const { return false; }
  // From a file's size, and a way to read it, the parts of it that will be wanted. Another thread calls it.
  using LocateBytes = std::function<std::vector<Range>(Index size, const std::function<Bytes(Range)>& read)>;
  // Without `locate`, all of the file.
  virtual void will_read(const std::string& /*key*/, const LocateBytes& /*locate*/) {}
};

// The folders under `prefix`, among the keys of a map.
template <class Map>
std::vector<std::string> folders_among(const Map& files, const std::string& prefix) {
  std::vector<std::string> names;
  for (auto file = files.lower_bound(prefix); file != files.end() && file->first.starts_with(prefix);
       ++file) {
    const std::size_t end = file->first.find('/', prefix.size());
    if (end == std::string::npos) continue;
    std::string folder = file->first.substr(prefix.size(), end - prefix.size());
    if (names.empty() || names.back() != folder) names.push_back(std::move(folder));
  }
  std::ranges::sort(names);
  return names;
}

// Each is null if it holds no zarr group.
std::shared_ptr<ZarrStore> open_folder_store(const std::filesystem::path& folder,
                                             std::shared_ptr<InputWatch> watch);
std::shared_ptr<ZarrStore> open_zip_store(const std::filesystem::path& path);

// The root, in zarr's format 2 or 3.
NodePtr open_zarr_tree(const std::shared_ptr<ZarrStore>& store);

}  // namespace syncyte
