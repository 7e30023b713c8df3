#include "syncyte/engine/engines.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "syncyte/core/error.hpp"
#include "torch/plugin.hpp"

namespace syncyte {
namespace {

// LibTorch costs a rank 140 MB and half a second, so its engine is a module that is loaded only when used.
TorchEngineFactory* torch_engine_factory() {
  static TorchEngineFactory* const factory = [] {
    const auto module = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" /
                        "libsyncyte_torch.so";
    if (!std::filesystem::exists(module)) {
      refuse("This run needs the torch engine, and {} is missing. Build syncyte with LibTorch.",
             module.string());
    }
    void* const handle = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const symbol = handle == nullptr ? nullptr : dlsym(handle, "syncyte_make_torch_engine");
    if (symbol == nullptr) refuse("The torch engine cannot be loaded: {}. Build syncyte again.", dlerror());
    return reinterpret_cast<TorchEngineFactory*>(symbol);
  }();
  return factory;
}

}  // namespace

std::optional<std::string> beyond_cpu_engine(const ModelOptions& options, bool has_size_factor) {
  if (options.gene_likelihood == Likelihood::normal) return "--gene-likelihood normal";
  if (options.latent_distribution == LatentDistribution::logistic_normal) return "--latent-distribution ln";
  if (!options.use_observed_lib_size && !has_size_factor) return "--use-observed-lib-size false";
  return std::nullopt;
}

EngineKind choose_engine(EngineKind wanted, const ModelOptions& options, bool has_size_factor) {
  const auto obstacle = beyond_cpu_engine(options, has_size_factor);
  if (wanted == EngineKind::cpu && obstacle) {
    refuse("The cpu engine does not cover {}. Give --engine torch, or leave --engine out.", *obstacle);
  }
  if (wanted != EngineKind::torch && !obstacle) return EngineKind::cpu;
  torch_engine_factory();
  return EngineKind::torch;
}

std::unique_ptr<Engine> make_torch_engine(const EngineSetup& setup, Arithmetic arithmetic) {
  return std::unique_ptr<Engine>(torch_engine_factory()(setup, arithmetic));
}

std::unique_ptr<Engine> make_engine(EngineKind kind, const EngineSetup& setup) {
  return kind == EngineKind::torch ? make_torch_engine(setup) : make_cpu_engine(setup);
}

}  // namespace syncyte
