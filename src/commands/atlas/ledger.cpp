#include "commands/atlas/ledger.hpp"

#include <fstream>

#include "atlas/columns/annotations.hpp"
#include "io/bytes/digest.hpp"

namespace syncyte {
namespace {

// Of a file, or of all in a folder. Anything else has only its name.
std::uint64_t stamp_of(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code unseen;
  std::uint64_t stamp =
      Digest().add(without_secrets(fs::exists(path, unseen) ? path.filename() : path)).value();
  if (fs::is_regular_file(path, unseen))
    return Digest()
        .add(stamp)
        .add(fs::file_size(path, unseen))
        .add(fs::last_write_time(path, unseen).time_since_epoch().count())
        .value();
  for (const auto& entry : fs::directory_iterator(path, unseen)) {
    if (!entry.is_symlink(unseen) || !entry.is_directory(unseen)) stamp += stamp_of(entry.path());
  }
  return stamp;
}

}  // namespace

StepLedger::StepLedger(const std::filesystem::path& folder, bool starts_anew) : path_(folder / file_name) {
  if (starts_anew || !std::filesystem::exists(path_)) return;
  steps_ = Json::parse(std::ifstream(path_), nullptr, false);
  const auto is_step = [](const Json& step) {
    return step.contains("signature") && (!step.contains("seconds") || step["seconds"].is_number());
  };
  if (!steps_.is_object() || !std::ranges::all_of(steps_, is_step))
    refuse("{} is not the record of an atlas's steps. Give another --out, or --overwrite to start again.",
           printable(path_.string()));
}

std::string StepLedger::signature_of(const AtlasStep& step, const AtlasStep& portable) {
  Digest digest;
  digest.add(portable.options);
  for (const std::string& path : step.reads) digest.add(stamp_of(path));
  return in_hex(digest.value());
}

StepLedger::State StepLedger::state_of(const AtlasStep& step, const std::string& signature) const {
  const auto known = steps_.find(step.name);
  if (known == steps_.end()) return State::absent;
  if (!known->contains("result"))
    return known->at("signature") == signature ? State::interrupted : State::absent;
  if (known->at("signature") != signature) return State::outdated;
  // A run's folder must still have its cells.
  const bool is_whole = step.out.has_extension() || table_at(step.out) != step.out;
  return is_whole && known->at("result") == in_hex(stamp_of(step.result())) ? State::current : State::absent;
}

void StepLedger::start(const AtlasStep& step, const std::string& signature) {
  steps_[step.name] = {{"command", step.command()}, {"signature", signature}};
  save();
}

void StepLedger::finish(const AtlasStep& step, double seconds) {
  steps_[step.name].update({{"result", in_hex(stamp_of(step.result()))}, {"seconds", seconds}});
  save();
}

void StepLedger::save() const {
  PendingFile file(path_);
  write_text_file(file.path(), json_text(steps_, 2) + '\n');
  file.commit();
}

}  // namespace syncyte
