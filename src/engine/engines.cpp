#include "engine/engines.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/error.hpp"
#include "engine/torch_plugin.hpp"
#include "network/description.hpp"

namespace syncyte {
namespace {

// LibTorch costs a rank 140 MB and half a second, so its engine is a module that is loaded only when used.
void* torch_symbol(const char* name) {
  return load_module("torch", name, "Build syncyte with LibTorch.");
}

TorchEngineFactory* torch_engine_factory() {
  return reinterpret_cast<TorchEngineFactory*>(torch_symbol("syncyte_make_torch_engine"));
}

}  // namespace

void* load_module(const std::string& name, const char* symbol, std::string_view cure) {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" /
                    fmt::format("libsyncyte_{}.so", name);
  // A user's program that links the library has the modules on its run path.
  const bool is_beside = std::filesystem::exists(path);
  void* const handle = dlopen((is_beside ? path : path.filename()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr && !is_beside)
    refuse("This build has no {} engine: {} is missing. {}", name, path.string(), cure);
  void* const address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address == nullptr) refuse("The {} engine cannot be loaded: {}. {}", name, dlerror(), cure);
  return address;
}

bool torch_has_cuda() {
  return reinterpret_cast<bool (*)()>(torch_symbol("syncyte_torch_has_cuda"))();
}

std::optional<std::string> beyond_cpu_engine(const ModelOptions& options, bool /*has_size_factor*/) {
  if (options.gene_likelihood == Likelihood::normal) return "--gene-likelihood normal";
  if (options.latent_distribution == LatentDistribution::logistic_normal) return "--latent-distribution ln";
  const auto needs_torch = description_of(options).needs_torch;
  return needs_torch == nullptr ? std::nullopt : needs_torch(options);
}

bool defaults_to_torch(const ModelOptions& options, bool has_size_factor) {
  // A command that asks for a latent library size has had its results from the torch engine, and keeps them.
  const bool asks_for_library = !options.use_observed_lib_size && !has_size_factor &&
                                description_of(options).defaults.use_observed_lib_size;
  return asks_for_library || beyond_cpu_engine(options, has_size_factor);
}

EngineKind choose_engine(EngineKind wanted, const ModelOptions& options, bool has_size_factor) {
  const auto obstacle = beyond_cpu_engine(options, has_size_factor);
  if ((wanted == EngineKind::cpu || wanted == EngineKind::cuda) && obstacle) {
    refuse("The {} engine does not cover {}. Give --engine torch, or leave --engine out.", name_of(wanted),
           *obstacle);
  }
  if (wanted == EngineKind::cpu || wanted == EngineKind::cuda) return wanted;
  if (wanted == EngineKind::automatic && !defaults_to_torch(options, has_size_factor)) return EngineKind::cpu;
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
