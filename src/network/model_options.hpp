#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cells/data_shape.hpp"
#include "core/enum_names.hpp"
#include "core/range.hpp"

namespace syncyte {

// Each has a description in network/models. `train` starts from any but SOLO, which `doublets` trains.
enum class ModelKind : std::uint8_t { scvi, linear, totalvi, solo };
constexpr auto names_of(ModelKind /*tag*/) {
  return std::array{"scvi", "linear", "totalvi", "solo"};
}

enum class Likelihood : std::uint8_t { zinb, nb, poisson, normal };
constexpr auto names_of(Likelihood /*tag*/) {
  return std::array{"zinb", "nb", "poisson", "normal"};
}

enum class Dispersion : std::uint8_t { gene, gene_batch, gene_label, gene_cell };
constexpr auto names_of(Dispersion /*tag*/) {
  return std::array{"gene", "gene-batch", "gene-label", "gene-cell"};
}

// The stacks that get a normalisation.
enum class Stacks : std::uint8_t { encoder, decoder, none, both };
constexpr auto names_of(Stacks /*tag*/) {
  return std::array{"encoder", "decoder", "none", "both"};
}

enum class BatchRepresentation : std::uint8_t { one_hot, embedding };
constexpr auto names_of(BatchRepresentation /*tag*/) {
  return std::array{"one-hot", "embedding"};
}

enum class LatentDistribution : std::uint8_t { normal, logistic_normal };
constexpr auto names_of(LatentDistribution /*tag*/) {
  return std::array{"normal", "ln"};
}

// What turns a head's output into the variance of z.
enum class VarActivation : std::uint8_t { exp, softplus };
constexpr auto names_of(VarActivation /*tag*/) {
  return std::array{"exp", "softplus"};
}

enum class ProteinDispersion : std::uint8_t { protein, protein_batch };
constexpr auto names_of(ProteinDispersion /*tag*/) {
  return std::array{"protein", "protein-batch"};
}

// Those that only totalVI has, with the names and defaults of scvi.model.TOTALVI.
struct TotalviOptions {
  Index n_layers_encoder = 2;
  Index n_layers_decoder = 1;
  double dropout_rate_encoder = 0.2;
  double dropout_rate_decoder = 0.2;
  ProteinDispersion protein_dispersion = ProteinDispersion::protein;
  bool override_missing_proteins = false;

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("n_layers_encoder", self.n_layers_encoder);
    visit("n_layers_decoder", self.n_layers_decoder);
    visit("dropout_rate_encoder", self.dropout_rate_encoder);
    visit("dropout_rate_decoder", self.dropout_rate_decoder);
    visit("protein_dispersion", self.protein_dispersion);
    visit("override_missing_proteins", self.override_missing_proteins);
  }

  friend bool operator==(const TotalviOptions&, const TotalviOptions&) = default;
};

// scANVI's `classifier_parameters`, where they differ from the encoder's.
struct ClassifierShape {
  std::optional<Index> n_hidden;
  std::optional<Index> n_layers;
  std::optional<double> dropout_rate;

  // Calls visit(name, value) for those that are set.
  template <class Visit>
  void for_each(Visit&& visit) const {
    fields(*this, [&](const char* name, const auto& value) {
      if (value) visit(name, *value);
    });
  }
  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("n_hidden", self.n_hidden);
    visit("n_layers", self.n_layers);
    visit("dropout_rate", self.dropout_rate);
  }

  friend bool operator==(const ClassifierShape&, const ClassifierShape&) = default;
};

// The names and defaults are those of scvi.model.SCVI.
struct ModelOptions {
  Index n_hidden = 128;
  Index n_latent = 10;
  Index n_layers = 1;
  double dropout_rate = 0.1;
  Dispersion dispersion = Dispersion::gene;
  Likelihood gene_likelihood = Likelihood::zinb;
  LatentDistribution latent_distribution = LatentDistribution::normal;
  bool use_observed_lib_size = true;
  Stacks use_batch_norm = Stacks::both;
  Stacks use_layer_norm = Stacks::none;
  bool encode_covariates = false;
  bool deeply_inject_covariates = true;
  BatchRepresentation batch_representation = BatchRepresentation::one_hot;
  VarActivation var_activation = VarActivation::exp;

  // scANVI's, which `annotate` sets. Its classes are the first categories of the labels; scVI has none.
  Index n_classes = 0;
  bool linear_classifier = false;

  // The defaults above are scVI's. defaults_of gives another kind's.
  ModelKind kind = ModelKind::scvi;

  TotalviOptions totalvi;
  // Only in the plan that a fit trains: a classifier that tells the batches from z. No saved model has it.
  bool has_adversary = false;
  // Likewise: the dropout rates of some stacks, by their names, in place of those that the options give.
  std::map<std::string, double> dropout_of_stacks;

  ClassifierShape classifier;

  // Calls visit(name, field) for each of scVI's fields. Files and the command line are written against this
  // list.
  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("n_hidden", self.n_hidden);
    visit("n_latent", self.n_latent);
    visit("n_layers", self.n_layers);
    visit("dropout_rate", self.dropout_rate);
    visit("dispersion", self.dispersion);
    visit("gene_likelihood", self.gene_likelihood);
    visit("latent_distribution", self.latent_distribution);
    visit("use_observed_lib_size", self.use_observed_lib_size);
    visit("use_batch_norm", self.use_batch_norm);
    visit("use_layer_norm", self.use_layer_norm);
    visit("encode_covariates", self.encode_covariates);
    visit("deeply_inject_covariates", self.deeply_inject_covariates);
    visit("batch_representation", self.batch_representation);
    visit("var_activation", self.var_activation);
  }

  friend bool operator==(const ModelOptions&, const ModelOptions&) = default;
};

// Calls visit(name, field) for scVI's fields, and then for any of the kind's own.
template <class Options, class Visit>
void for_each_option(Options& options, Visit&& visit) {
  ModelOptions::fields(options, visit);
  if (options.kind == ModelKind::totalvi) TotalviOptions::fields(options.totalvi, visit);
}

ModelOptions defaults_of(ModelKind kind);

// Refuses values that are out of range, and options that the model does not have.
void check(const ModelOptions& options);

// Constants of scvi-tools' model. Those of batch norm are not PyTorch's defaults.
inline constexpr float batch_norm_epsilon = 1e-3F;
inline constexpr float batch_norm_momentum = 0.01F;
inline constexpr float layer_norm_epsilon = 1e-5F;
inline constexpr float variance_floor = 1e-4F;
inline constexpr float likelihood_epsilon = 1e-8F;
inline constexpr Index embedding_width = 5;
// scANVI's time and memory grow with its classes.
inline constexpr Index max_classes = 10'000;

// The mean and variance of ln(library size) in each batch: the prior when the library size is latent.
struct LibraryPrior {
  std::vector<float> log_means;
  std::vector<float> log_variances;
};

}  // namespace syncyte
