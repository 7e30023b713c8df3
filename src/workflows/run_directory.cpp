#include "run_directory.hpp"

#include <array>

#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

// run.json is renamed last, so a folder that has it is complete.
constexpr std::array run_files{"latent.h5ad", "model.h5", "model.pt", "history.csv", "run.json"};

}  // namespace

RunDirectory::RunDirectory(fs::path path, std::span<const std::string> inputs, bool overwrite,
                           const Communicator& ranks)
    : path_(std::move(path)) {
  on_first_rank(ranks, [&] {
    const std::string name = printable(path_.string());
    std::error_code error;
    if (fs::exists(path_, error) && !fs::is_directory(path_, error))
      refuse("{} is a file. Give --out a folder.", name);
    for (const char* file : run_files) {
      if (!fs::exists(fs::symlink_status(path_ / file, error))) continue;
      for (const std::string& input : inputs) require_distinct(input, path_ / file);
      if (!overwrite)
        refuse("{} already holds a run ({}). Give another --out, or --overwrite to replace it.", name, file);
      if (fs::is_directory(fs::symlink_status(path_ / file)))
        refuse("{}/{} is a folder. Move it, or give another --out.", name, file);
    }
    for (fs::path folder = path_; folder.has_relative_path() && !fs::exists(folder, error);
         folder = folder.parent_path()) {
      created_.push_back(folder);
    }
    fs::create_directories(path_, error);
    if (error) refuse("The folder {} cannot be made: {}. Give another --out.", name, error.message());
    require_writable_directory(path_, "--out");
    for (const char* file : run_files) files_.push_back(std::make_unique<PendingFile>(path_ / file));
  });
}

RunDirectory::~RunDirectory() {
  files_.clear();
  std::error_code not_empty;
  for (const fs::path& folder : created_) {
    if (fs::is_directory(fs::symlink_status(folder, not_empty))) fs::remove(folder, not_empty);
  }
}

void RunDirectory::commit(const Communicator& ranks) {
  on_first_rank(ranks, [this] {
    for (const auto& file : files_) file->commit();
  });
}

}  // namespace syncyte
