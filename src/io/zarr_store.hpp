#pragma once

#include <filesystem>

#include "node.hpp"
#include "syncyte/io/input_watch.hpp"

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
};

// Each is null if it holds no zarr group.
std::shared_ptr<ZarrStore> open_folder_store(const std::filesystem::path& folder,
                                             std::shared_ptr<InputWatch> watch);
std::shared_ptr<ZarrStore> open_zip_store(const std::filesystem::path& path);

// The root, in zarr's format 2 or 3.
NodePtr open_zarr_tree(const std::shared_ptr<ZarrStore>& store);

}  // namespace syncyte
