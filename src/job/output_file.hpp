#pragma once

#include "core/reporter.hpp"
#include "io/bytes/files.hpp"
#include "job/run_options.hpp"

namespace syncyte {

enum class OutputKind : std::uint8_t { h5ad, csv, packed, folder, zarr, tenx };

// Warns if the name's ending is that of another format.
void warn_of_misleading_name(const std::filesystem::path& path, OutputKind kind, Reporter& reporter);

// The one file or zarr store that a command writes, which no other job may write meanwhile. It has a
// temporary name until it is whole. The calls that take ranks are collective.
class OutputFile {
 public:
  // Refuses a path that cannot be written, or is in use.
  OutputFile(std::filesystem::path path, OutputKind kind, bool overwrite, const Communicator& ranks,
             Reporter& reporter);

  std::filesystem::path folder() const { return path_.parent_path(); }
  const std::filesystem::path& pending() const { return pending_; }
  void commit(const Communicator& ranks);

 private:
  void require_writable(bool overwrite) const;

  std::filesystem::path path_;
  OutputKind kind_;
  bool overwrite_;
  std::filesystem::path pending_;
  // On the first rank.
  std::optional<OutputLock> lock_;
  std::optional<PendingFile> file_;
};

}  // namespace syncyte
