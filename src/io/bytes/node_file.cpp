#include "io/bytes/node_file.hpp"

#include "parallel/agreement.hpp"

namespace syncyte {

// It has a name only until the node's ranks have opened it.
std::optional<BinaryFile> file_of_node(const std::filesystem::path& folder, const Cluster& cluster) {
  const std::filesystem::path path =
      cluster.node.broadcast((std::filesystem::absolute(folder) / unique_name(".syncyte")).string());
  std::optional<Janitor> janitor;
  std::optional<BinaryFile> file;
  agree(cluster.world, [&] {
    if (!cluster.node.is_first()) return;
    file.emplace(BinaryFile::open_for_update(janitor.emplace(path).path()));
    std::error_code ignored;
    std::filesystem::permissions(
        path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write, ignored);
  });
  try {
    agree(cluster.world, [&] {
      if (file) return;
      BinaryFile::open(path);  // which refuses one that is not there
      file.emplace(BinaryFile::open_for_update(path));
    });
  } catch (const AgreedError&) {
    file.reset();
  }
  return file;
}

}  // namespace syncyte
