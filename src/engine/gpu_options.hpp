#pragma once

#include <array>
#include <functional>
#include <memory>

#include "core/enum_names.hpp"
#include "engine/engine.hpp"

namespace syncyte {

struct GpuOptions {
  Precision precision = Precision::fp32;
  int ranks_on_gpu = 1;  // that divide its memory
  // If set, it makes the engine that computes in place of the fused kernels, on arrays in the GPU's memory.
  std::function<std::unique_ptr<Engine>(const EngineSetup&)> make_other_engine;
};

}  // namespace syncyte
