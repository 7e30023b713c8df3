#pragma once

#include <filesystem>

#include "cells/registry.hpp"
#include "core/aligned.hpp"
#include "network/parameter_layout.hpp"
#include "network/tensors.hpp"

namespace syncyte {

// A trained model: all that is needed to use it on other cells.
struct Model {
  ModelOptions options;
  Registry registry;
  LibraryPrior library_prior;  // empty unless the library size is latent
  Index seed = 0;
  std::vector<Tensor> tensors;  // the weights and running statistics that the loss touches
  Index unlabeled_code = -1;    // scANVI's: the category of the labels that means "no label"
  // Values for the tensors that scvi-tools stores and never uses, where they are not those that the seed
  // gives.
  std::vector<Tensor> unused;
  std::string data_identity;  // of what it was last trained on; empty if that is not known

  ParameterLayout layout() const { return {options, registry.shape()}; }
  bool is_scanvi() const { return options.n_classes > 0; }
};

// Digests that do not depend on the model's file or its format. The first is of its options, genes,
// categories and weights. The second is of the weights that give the latent its axes, which mapping leaves as
// they are: cells that models with the same one embedded can be compared.
std::string model_identity(const Model& model);
std::string latent_space_identity(const Model& model);

// A model's tensors in the form that engines take.
struct FlatModel {
  explicit FlatModel(const Model& model);

  ParameterLayout layout;
  AlignedVector<float> weights;
  std::vector<float> statistics;
};

// From a run's folder, a folder that scvi-tools saved, or a model file of either. Refuses anything else.
Model open_model(const std::filesystem::path& path);
// The file that open_model reads.
std::filesystem::path model_file_at(const std::filesystem::path& path);

// model.h5, which docs/reference/formats.md specifies. A model is written in the oldest version that can hold
// it, so that older programs open all that they can.
inline constexpr Index model_format_version = 3;
Index format_version_for(const ModelOptions& options);
void save_model(const Model& model, const std::filesystem::path& path);
// Refuses a file that is newer, or is not a model.
Model load_model(const std::filesystem::path& path);

// model.pt, for `load` of the model's class in any scvi-tools since 0.15 that has the model's options.
void export_to_scvi(const Model& model, const std::filesystem::path& path);
// The same as scvi-tools has saved or converted it since 0.15. Nothing in the file is run.
Model import_from_scvi(const std::filesystem::path& path);

}  // namespace syncyte
