#pragma once

#include <filesystem>

#include "syncyte/core/registry.hpp"
#include "syncyte/core/tensors.hpp"

namespace syncyte {

// A trained model: all that is needed to use it on other cells.
struct Model {
  ModelOptions options;
  Registry registry;
  LibraryPrior library_prior;  // empty unless the library size is latent
  Index seed = 0;
  std::vector<Tensor> tensors;  // the weights and running statistics that the loss touches

  ParameterLayout layout() const { return {options, registry.shape()}; }
};

// model.h5, which docs/formats.md specifies.
inline constexpr Index model_format_version = 1;
void save_model(const Model& model, const std::filesystem::path& path);
// Refuses a file that is newer, or is not a model.
Model load_model(const std::filesystem::path& path);

// model.pt, for scvi.model.SCVI.load.
void export_to_scvi(const Model& model, const std::filesystem::path& path);

}  // namespace syncyte
