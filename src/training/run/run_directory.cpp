#include "training/run/run_directory.hpp"

#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "training/state/checkpoint.hpp"

namespace syncyte {
namespace {

// A run is whole without it.
constexpr const char* report_file = "report.html";

}  // namespace

RunFiles RunFiles::of_training() {
  return {{"latent.h5ad", "model.h5", "model.pt", "history.csv", "run.json"},
          {checkpoint_names.begin(), checkpoint_names.end()}};
}

void require_no_model_in(const std::filesystem::path& folder) {
  std::error_code unseen;
  if (std::filesystem::exists(folder / "model.h5", unseen) ||
      std::filesystem::exists(folder / checkpoint_names[0], unseen))
    refuse("{} holds a model, whose latent.h5ad and report would be lost. Give another --out.",
           printable(folder.string()));
}

RunDirectory::RunDirectory(std::filesystem::path path, const InputWatch& watch, const RunOptions& options,
                           const Communicator& ranks, RunFiles names)
    : path_(std::move(path)),
      names_(std::move(names)),
      mark_(ranks.broadcast(random_mark())),
      replaced_(names_.results) {
  if (options.report) replaced_.push_back(report_file);
  require_not_read(watch, ranks);
  try {
    on_first_rank(ranks, [&] { prepare(options); });
  } catch (const AgreedError&) {
    release();
    throw;
  }
  is_finished_ = !ranks.all(!is_finished_);
}

void RunDirectory::require_not_read(const InputWatch& watch, const Communicator& ranks) const {
  agree(ranks, [&] {
    for (const char* file : replaced_) watch.require_not_read(path_ / file);
  });
}

void RunDirectory::prepare(const RunOptions& options) {
  namespace fs = std::filesystem;
  const std::string name = printable(path_.string());
  std::error_code error;
  if (fs::exists(path_, error) && !fs::is_directory(path_, error))
    refuse("{} is a file. Give --out a folder.", name);
  for (fs::path folder = path_; folder.has_relative_path() && !fs::exists(folder, error);
       folder = folder.parent_path())
    created_.push_back(folder);
  fs::create_directories(path_, error);
  if (error) refuse("The folder {} cannot be made: {}. Give another --out.", name, error.message());
  require_writable_directory(path_, "--out");
  lock_ = std::make_unique<FolderLock>(path_);

  const auto has = [&](const char* file) { return fs::exists(fs::symlink_status(path_ / file, error)); };
  const bool has_checkpoint = std::ranges::any_of(names_.checkpoints, has);
  is_finished_ = !has_checkpoint && std::ranges::all_of(names_.results, has);
  if (has_checkpoint && !options.resume && !options.overwrite) {
    refuse(
        "{} holds an unfinished run. Give --resume to go on with it, --overwrite to start again, or another "
        "--out.",
        name);
  }
  if (!names_.checkpoints.empty()) lock_->remove_leftovers(path_ / names_.checkpoints[0]);
  for (const char* file : replaced_) {
    lock_->remove_leftovers(path_ / file);
    if (!has(file)) continue;
    if (!options.overwrite && !(options.resume && (has_checkpoint || is_finished_)))
      refuse("{} already holds a run ({}). Give another --out, or --overwrite to replace it.", name, file);
    if (fs::is_directory(fs::symlink_status(path_ / file)))
      refuse("{}/{} is a folder. Move it, or give another --out.", name, file);
  }
}

void RunDirectory::release() {
  files_.clear();
  lock_.reset();
  std::error_code not_empty;
  for (const std::filesystem::path& folder : created_) {
    if (std::filesystem::is_directory(std::filesystem::symlink_status(folder, not_empty)))
      std::filesystem::remove(folder, not_empty);
  }
}

RunDirectory::~RunDirectory() {
  release();
}

// The older goes first: were the job killed in between, it would be the one to resume from.
void RunDirectory::remove_checkpoints(const Communicator& ranks) const {
  on_first_rank(ranks, [this] {
    for (Index i = std::ssize(names_.checkpoints) - 1; i >= 0; --i)
      std::filesystem::remove(path_ / names_.checkpoints[i]);
  });
}

void RunDirectory::start_output(const Communicator& ranks) {
  on_first_rank(ranks, [this] {
    for (const char* file : names_.results)
      files_.push_back(std::make_unique<PendingFile>(path_ / file, mark_));
  });
}

void RunDirectory::write_report(std::string_view page, Reporter& reporter) {
  try {
    PendingFile file(path_ / report_file);
    write_text_file(file.path(), page);
    file.commit();
    has_report_ = true;
  } catch (const std::exception& error) {
    reporter.warn(fmt::format("The run has no {}. {}", report_file, error.what()));
  }
}

void RunDirectory::commit(const Communicator& ranks, std::string_view report, Reporter& reporter) {
  on_first_rank(ranks, [&] {
    // An earlier run's files go once these are safe on the disk, and all before any of these comes, so that a
    // folder never has parts of two runs.
    for (const auto& file : files_) sync_file(file->path());
    std::error_code ignored;
    if (std::filesystem::remove(path_ / names_.results.back(), ignored))
      std::filesystem::remove(path_ / report_file, ignored);
    for (const char* file : names_.results) std::filesystem::remove(path_ / file, ignored);
    if (!report.empty()) write_report(report, reporter);
    for (const auto& file : files_) file->commit();
  });
  remove_checkpoints(ranks);
}

}  // namespace syncyte
