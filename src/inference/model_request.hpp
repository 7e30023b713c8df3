#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

// What a command that applies a trained model to some cells is given. Keys of `data` that are empty are the
// model's.
struct ModelRequest {
  std::string model;
  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;
  RunOptions running;
  Index seed = 0;
};

}  // namespace syncyte
