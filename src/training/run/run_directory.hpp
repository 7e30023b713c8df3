#pragma once

#include <memory>

#include "core/reporter.hpp"
#include "io/bytes/files.hpp"
#include "io/bytes/input_watch.hpp"
#include "job/run_options.hpp"

namespace syncyte {

// The names in a run's folder, besides report.html.
struct RunFiles {
  static RunFiles of_training();

  std::vector<const char*> results;      // run.json is last, so that a folder that has it is complete
  std::vector<const char*> checkpoints;  // the newest first
};

// For a command that writes a latent.h5ad and no model. Refuses the folder of one that does.
void require_no_model_in(const std::filesystem::path& folder);

// The folder that a run writes, which no other job may write meanwhile. Its files get their names together,
// at the end, so a run that fails leaves an earlier one's as they were, and no empty folder.
class RunDirectory {
 public:
  // Collective. Refuses a folder that cannot be written, is in use, or holds a run that is neither to be
  // resumed nor overwritten.
  RunDirectory(std::filesystem::path path, const InputWatch& watch, const RunOptions& options,
               const Communicator& ranks, RunFiles names = RunFiles::of_training());
  ~RunDirectory();
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // It has a whole run's files, and no checkpoint of a later one.
  bool is_finished() const { return is_finished_; }

  // These are collective.
  // Refuses if the run would replace a file that it reads.
  void require_not_read(const InputWatch& watch, const Communicator& ranks) const;
  void remove_checkpoints(const Communicator& ranks) const;
  // Before any use of `pending`.
  void start_output(const Communicator& ranks);
  // `report` is the first rank's report.html, if there is one. A failure to write that is only warned of.
  void commit(const Communicator& ranks, std::string_view report, Reporter& reporter);
  // On the first rank, after that.
  bool has_report() const { return has_report_; }

  // Where to write the file of this name for now.
  std::filesystem::path pending(const std::string& name) const {
    return PendingFile::temporary_name(path_ / name, mark_);
  }

 private:
  void prepare(const RunOptions& options);
  void release();
  void write_report(std::string_view page, Reporter& reporter);

  std::filesystem::path path_;
  RunFiles names_;
  std::string mark_;
  std::vector<const char*> replaced_;
  bool is_finished_ = false;
  // On the first rank only.
  bool has_report_ = false;
  std::vector<std::filesystem::path> created_;  // innermost first
  std::unique_ptr<FolderLock> lock_;
  std::vector<std::unique_ptr<PendingFile>> files_;
};

}  // namespace syncyte
