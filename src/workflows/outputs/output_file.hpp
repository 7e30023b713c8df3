#pragma once

#include "syncyte/io/files.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/inputs.hpp"

namespace syncyte {

// The one file that a command writes, under a temporary name until it is whole. The calls that take ranks are
// collective.
class OutputFile {
 public:
  // Refuses a path that cannot be written, or is one of the files that the command reads.
  OutputFile(std::filesystem::path path, std::span<const std::string> read, bool overwrite,
             const Communicator& ranks)
      : path_(std::move(path)) {
    on_first_rank(ranks, [&] {
      for (const std::string& input : read) require_distinct(input, path_);
      require_writable_file(path_, overwrite);
      file_.emplace(path_);
    });
  }

  // The same for the inputs that lists and patterns stood for.
  void require_not_among(const Inputs& inputs, const Communicator& ranks) const {
    on_first_rank(ranks, [&] {
      for (const Input& input : inputs.list()) require_distinct(input.address, path_);
    });
  }

  std::filesystem::path folder() const { return path_.parent_path(); }
  std::filesystem::path pending() const { return PendingFile::temporary_name(path_); }
  void commit(const Communicator& ranks) {
    on_first_rank(ranks, [&] { file_.value().commit(); });
  }

 private:
  std::filesystem::path path_;
  std::optional<PendingFile> file_;  // on the first rank
};

}  // namespace syncyte
