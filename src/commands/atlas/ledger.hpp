#pragma once

#include <nlohmann/json.hpp>

#include "commands/atlas/steps.hpp"
#include "training/run/run_record.hpp"

namespace syncyte {

// The steps that an atlas's folder has, and what each came from: steps.json. It is for one rank.
class StepLedger {
 public:
  static constexpr const char* file_name = "steps.json";

  // `outdated` is finished with another signature. A result that someone has since replaced counts as absent.
  enum class State : std::uint8_t { absent, outdated, interrupted, current };

  // With `starts_anew`, it forgets what the folder has.
  StepLedger(const std::filesystem::path& folder, bool starts_anew);

  // Of a step's words, and of the sizes and dates of the files that it reads. `portable` is the step with no
  // folder.
  static std::string signature_of(const AtlasStep& step, const AtlasStep& portable);

  State state_of(const AtlasStep& step, const std::string& signature) const;
  void start(const AtlasStep& step, const std::string& signature);
  void finish(const AtlasStep& step, double seconds);
  double seconds_of(const AtlasStep& step) const { return steps_.at(step.name).value("seconds", 0.0); }

 private:
  void save() const;

  std::filesystem::path path_;
  Json steps_ = Json::object();
};

}  // namespace syncyte
