#pragma once

#include <array>
#include <cstdint>

namespace syncyte {

// Of the matrix products' inputs. Sums, and everything else, are fp32.
enum class Precision : std::uint8_t { automatic, fp32, tf32, bf16 };
constexpr auto names_of(Precision /*tag*/) {
  return std::array{"auto", "fp32", "tf32", "bf16"};
}

}  // namespace syncyte
