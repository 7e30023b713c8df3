#include "cli/version_text.hpp"

#include <fmt/ranges.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "engine/engines.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "parallel/session.hpp"
#include "reducer/gpu_module.hpp"

namespace syncyte::cli {
namespace {

std::string describe_torch_engine() {
  return torch_has_cuda() ? "torch (with CUDA)" : "torch";
}

// Loading the module needs no driver, and starts nothing on a GPU.
std::string describe_cuda_engine() {
  const auto open = reinterpret_cast<decltype(&syncyte_gpu_module)>(
      load_module("cuda", "syncyte_gpu_module", "To use GPUs, build syncyte with CUDA."));
  return fmt::format("cuda ({})", open()->versions());
}

}  // namespace

std::string version_text() {
  std::vector<std::string> engines{"cpu"};
  std::string notes;
  for (const auto describe : {describe_torch_engine, describe_cuda_engine}) {
    try {
      engines.push_back(describe());
    } catch (const InputError& error) {
      notes += fmt::format("{}\n", error.what());
    }
  }
  const std::vector<std::string> targets = simd_targets();
  return fmt::format("syncyte {}\nEngines: {}\nMPI: {}\nHDF5: {}\nSIMD: {} (this processor has {})\n{}",
                     version, fmt::join(engines, ", "), MpiSession::library_version(),
                     Hdf5Node::library_version(), targets.at(0), list_names(targets), notes);
}

}  // namespace syncyte::cli
