// scvi.model.SCVI: Lopez et al. (2018).
#include "network/models/models.hpp"

namespace syncyte {

StackSpec stack_of(Stacks side, std::string name, const ModelOptions& options) {
  const auto applies = [side](Stacks chosen) { return chosen == side || chosen == Stacks::both; };
  return {.name = std::move(name),
          .n_layers = options.n_layers,
          .batch_norm = applies(options.use_batch_norm),
          .layer_norm = applies(options.use_layer_norm),
          .dropout_rate = side == Stacks::encoder ? options.dropout_rate : 0};
}

TowerSpec normal_encoder(const std::string& name, Index width, const ModelOptions& options) {
  return {stack_of(Stacks::encoder, name + ".encoder", options),
          {name + ".mean_encoder", name + ".var_encoder"},
          width};
}

Latents encode_as_scvi(Planner& net) {
  const ModelOptions& options = net.options();
  const auto of_genes = [&](const std::string& name, Index width) {
    TowerSpec encoder = normal_encoder(name, width, options);
    if (options.encode_covariates) encoder.stack.one_hots = StackSpec::OneHots::covariates;
    encoder.stack.in_every_layer = options.deeply_inject_covariates;
    return encoder;
  };

  TowerSpec z_encoder = of_genes("z_encoder", options.n_latent);
  z_encoder.stack.maps = Adapts::added_categories;
  Latents latents{
      net.draw_latent(net.encode_genes(z_encoder, options.var_activation), options.latent_distribution)};

  const bool library_is_latent = !options.use_observed_lib_size && !net.data().has_size_factor;
  if (net.keeps(library_is_latent)) {
    TowerSpec l_encoder = of_genes("l_encoder", 1);
    l_encoder.stack.n_layers = 1;
    l_encoder.stack.maps = l_encoder.stack.norms = l_encoder.adapts = Adapts::all;
    latents.library = net.draw_library(net.encode_genes(l_encoder, options.var_activation));
  }
  return latents;
}

Outlet build_scvi(Planner& net) {
  const ModelOptions& options = net.options();
  const bool embeds_batch = options.batch_representation == BatchRepresentation::embedding;
  net.take_covariates(embeds_batch ? "_embeddings_dict.batch.weight" : "");
  const auto [z, library] = encode_as_scvi(net);

  StackSpec decoder = stack_of(Stacks::decoder, "decoder.px_decoder", options);
  decoder.one_hots = StackSpec::OneHots::covariates;
  decoder.in_every_layer = options.deeply_inject_covariates;
  decoder.maps = Adapts::categories;
  decoder.norms = Adapts::all;
  net.score_counts(net.decode(z, decoder), library,
                   {.likelihood = options.gene_likelihood,
                    .dispersion = options.dispersion,
                    .scale_head = "decoder.px_scale_decoder.0",
                    .dropout_head = "decoder.px_dropout_decoder",
                    .dispersion_head = "decoder.px_r_decoder",
                    .dispersion_table = "px_r"});
  return z;
}

Description describe_scvi() {
  return {.title = "scVI",
          .build = [](Planner& net) { build_scvi(net); },
          .scvi_class = "SCVI",
          .arguments = {"n_hidden", "n_latent", "n_layers", "dropout_rate", "dispersion", "gene_likelihood",
                        "latent_distribution", "use_observed_lib_size"},
          .keywords = {"use_batch_norm", "use_layer_norm", "encode_covariates", "deeply_inject_covariates",
                       "batch_representation", "var_activation"},
          .keyword_group = "kwargs",
          .idle_tensors = {"l_encoder.", "decoder.px_r_decoder.", "decoder.px_dropout_decoder.", "px_r",
                           "library_log_", "y_prior"},
          .latent_axes = "z_encoder.mean_encoder.",
          .latent_key = "X_scVI",
          .posterior_stem = "scvi_"};
}

}  // namespace syncyte
