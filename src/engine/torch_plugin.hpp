#pragma once

#include "engine/engines.hpp"

namespace syncyte {

// The type of `syncyte_make_torch_engine`, the module's entry point. The caller owns the result.
using TorchEngineFactory = Engine*(const EngineSetup&, Arithmetic);

}  // namespace syncyte
