#include <hwy/targets.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "engine/engines.hpp"

namespace syncyte {
namespace {

constexpr std::int64_t bf16_targets = HWY_AVX3_ZEN4 | HWY_AVX3_SPR;

// Taken once, because choosing a target hides the others.
const std::vector<std::int64_t>& available() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

// The same with those that only the bf16 products have. Asking Highway again would undo a choice.
std::int64_t supported() {
  static const std::int64_t targets = hwy::SupportedTargets();
  return targets;
}

std::int64_t& allowed() {
  static std::int64_t targets = supported();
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
  const std::int64_t target = available()[found - names.begin()];
  allowed() = supported() & (target == HWY_AVX3 ? target | bf16_targets : target);
  hwy::DisableTargets(~allowed());
}

Bf16Speed bf16_speed() {
  const std::int64_t targets = allowed();
  // Highway gives the first to AMD's processors alone.
  if ((targets & HWY_AVX3_ZEN4) != 0) return Bf16Speed::faster;
  return (targets & HWY_AVX3_SPR) != 0 ? Bf16Speed::native : Bf16Speed::emulated;
}

// An Ice Lake Xeon loads 1.15 vectors of 512 bits in the time of two multiplications, and two of 256 bits.
bool has_slow_vector_loads() {
#if HWY_ARCH_X86
  return (allowed() & HWY_AVX3) != 0 && __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace syncyte
