#include "job/output_file.hpp"

#include <map>

#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

void warn_of_misleading_name(const std::filesystem::path& path, OutputKind kind, Reporter& reporter) {
  using enum OutputKind;
  // The endings that promise a format, and the kind of output that has it, if any has.
  static const std::map<std::string, std::optional<OutputKind>> endings{
      {".h5ad", h5ad}, {".h5", h5ad}, {".hdf5", h5ad}, {".csv", csv},    {".txt", csv}, {".pack", packed},
      {".tsv", {}},    {".xlsx", {}}, {".xls", {}},    {".parquet", {}}, {".json", {}}, {".gz", {}},
      {".zip", {}},    {".zarr", {}}, {".h5mu", {}},   {".loom", {}},    {".mtx", {}},  {".rds", {}},
      {".npy", {}},    {".npz", {}},  {".pt", {}},     {".html", {}}};
  constexpr std::array truths{"an h5ad file, for anndata.read_h5ad. End the name with .h5ad",
                              "plain text with commas. End the name with .csv",
                              "a packed file, whose counts only syncyte can read. End the name with .pack",
                              "a folder of several files. Leave the ending out"};
  const auto promised = endings.find(lower_case(path.extension().string()));
  if (promised == endings.end() || promised->second == kind || kind == zarr || kind == tenx) return;
  reporter.warn(fmt::format("{} will not be what its name says, but {}.", printable(path.string()),
                            truths.at(static_cast<std::size_t>(kind))));
}

OutputFile::OutputFile(std::filesystem::path path, OutputKind kind, bool overwrite, const Communicator& ranks,
                       Reporter& reporter)
    : path_(std::move(path)), kind_(kind), overwrite_(overwrite) {
  const std::string mark = ranks.broadcast(random_mark());
  pending_ = PendingFile::temporary_name(path_, mark);
  on_first_rank(ranks, [&] {
    require_writable(true);
    lock_.emplace(path_).remove_leftovers(path_);
    // The job that had the lock may have made the file.
    require_writable(overwrite);
    file_.emplace(path_, mark);
  });
  warn_of_misleading_name(path_, kind, reporter);
}

void OutputFile::require_writable(bool overwrite) const {
  std::error_code unseen;
  if (kind_ != OutputKind::zarr || !std::filesystem::is_directory(path_, unseen))
    return require_writable_file(path_, overwrite);
  if (!std::filesystem::exists(path_ / ".zgroup", unseen) &&
      !std::filesystem::exists(path_ / "zarr.json", unseen))
    refuse("{} is a folder, and not a zarr store. Give another --out.", printable(path_.string()));
  if (!overwrite)
    refuse("{} exists. Give another --out, or --overwrite to replace it.", printable(path_.string()));
}

// Another program may have taken the name meanwhile, or another job where there are no locks.
void OutputFile::commit(const Communicator& ranks) {
  on_first_rank(ranks, [&] {
    if (!overwrite_ || kind_ == OutputKind::zarr) require_writable(overwrite_);
    // A folder cannot take the place of another, so the old one is moved aside, to be removed.
    std::optional<PendingFile> old;
    if (kind_ == OutputKind::zarr && std::filesystem::exists(path_))
      std::filesystem::rename(path_, old.emplace(path_, random_mark()).path());
    file_.value().commit();
  });
}

}  // namespace syncyte
