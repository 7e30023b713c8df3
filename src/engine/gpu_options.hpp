#pragma once

#include <array>
#include <functional>
#include <memory>

#include "core/enum_names.hpp"
#include "engine/engine.hpp"

namespace syncyte {

// Of the matrix products' inputs. Sums, and everything else, are fp32.
enum class Precision : std::uint8_t { automatic, fp32, tf32, bf16 };
constexpr auto names_of(Precision /*tag*/) {
  return std::array{"auto", "fp32", "tf32", "bf16"};
}

struct GpuOptions {
  Precision precision = Precision::fp32;
  int ranks_on_gpu = 1;  // that divide its memory
  // If set, it makes the engine that computes in place of the fused kernels, on arrays in the GPU's memory.
  std::function<std::unique_ptr<Engine>(const EngineSetup&)> make_other_engine;
};

}  // namespace syncyte
