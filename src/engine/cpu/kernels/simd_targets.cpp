#include <hwy/targets.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "engine/engines.hpp"

namespace syncyte {
namespace {

// Taken once, because choosing a target hides the others.
const std::vector<std::int64_t>& available() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : available()) {
    names.push_back(target == HWY_AVX3 ? "avx512" : lower_case(hwy::TargetName(target)));
  }
  return names;
}

void use_simd_target(const std::string& name) {
  const auto names = simd_targets();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    refuse("--simd is {}. This processor has {}.", in_quotes(name), list_names(names));
  hwy::DisableTargets(~available()[found - names.begin()]);
}

}  // namespace syncyte
