#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cells/data_shape.hpp"
#include "core/enum_names.hpp"
#include "core/range.hpp"

namespace syncyte {

// What `train` can start from. Each has a description in network/models.
enum class ModelKind : std::uint8_t { scvi, linear };
constexpr auto names_of(ModelKind /*tag*/) {
  return std::array{"scvi", "linear"};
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
