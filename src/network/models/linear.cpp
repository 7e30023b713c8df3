// scvi.model.LinearSCVI: Svensson et al. (2020). It is scVI with one linear map in place of the decoder.
#include <cmath>

#include "core/error.hpp"
#include "network/models/models.hpp"

namespace syncyte {
namespace {

void build_linear(Planner& net) {
  net.take_covariates();
  const auto [z, library] = encode_as_scvi(net);
  net.score_counts(z, library,
                   {.likelihood = net.options().gene_likelihood,
                    .dispersion = net.options().dispersion,
                    .scale_head = "decoder.factor_regressor",
                    .dropout_head = "decoder.px_dropout_decoder",
                    .dispersion_table = "px_r",
                    .heads_are_normalized = true});
}

// scvi-tools takes the other dispersions, and fails at the first step.
void check_linear(const ModelOptions& options) {
  if (options.dispersion != Dispersion::gene && options.dispersion != Dispersion::gene_batch)
    refuse("LinearSCVI has no --dispersion {}. Give gene or gene-batch.", name_of(options.dispersion));
  if (options.gene_likelihood == Likelihood::normal)
    refuse("LinearSCVI has no --gene-likelihood normal. Give nb, zinb or poisson.");
}

// As get_loadings: the map's weights for z, scaled by the batch norm that follows it.
std::vector<Tensor> loadings_of(const ModelOptions& options, std::span<const Tensor> tensors) {
  const auto part = [&](const std::string& name) -> const Tensor& {
    return *std::ranges::find(tensors, "decoder.factor_regressor.fc_layers.Layer 0." + name, &Tensor::name);
  };
  const Tensor& map = part("0.weight");
  const std::vector<float>& scales = part("1.weight").values;
  const std::vector<float>& variances = part("1.running_var").values;
  Tensor loadings{"loadings", {map.shape[0], options.n_latent}, {}};
  for (Index gene = 0; gene < map.shape[0]; ++gene) {
    const float factor = scales[gene] / std::sqrt(variances[gene] + batch_norm_epsilon);
    for (Index axis = 0; axis < options.n_latent; ++axis)
      loadings.values.push_back(factor * map.values[gene * map.shape[1] + axis]);
  }
  return {loadings};
}

}  // namespace

Description describe_linear() {
  Description model = describe_scvi();
  model.title = model.scvi_class = "LinearSCVI";
  model.build = build_linear;
  model.defaults = {
      .gene_likelihood = Likelihood::nb, .use_observed_lib_size = false, .kind = ModelKind::linear};
  model.check = check_linear;
  model.gene_arrays = loadings_of;
  model.takes_covariates = model.can_be_annotated = model.can_be_mapped = false;
  model.keywords = {};
  model.keyword_group = "model_kwargs";
  model.fixed_arguments = {{"use_batch_norm", 1}, {"bias", 0}};
  model.posterior_stem = "ldvae_";
  return model;
}

}  // namespace syncyte
