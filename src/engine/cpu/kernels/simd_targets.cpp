#include <hwy/targets.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "engine/cpu/kernels/wide_loops.hpp"
#include "engine/engines.hpp"

namespace syncyte {
namespace {

// Taken once, because choosing a target hides the others.
const std::vector<std::int64_t>& available() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

bool has_avx2(std::int64_t target) {
  return target == HWY_AVX2 || target == HWY_AVX3;
}

bool& avx2_is_allowed() {
  static bool is_allowed = has_avx2(available()[0]);
  return is_allowed;
}

}  // namespace

bool cpu::may_use_avx2() {
  return avx2_is_allowed();
}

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
  const std::int64_t target = available()[found - names.begin()];
  avx2_is_allowed() = has_avx2(target);
  hwy::DisableTargets(~target);
}

}  // namespace syncyte
