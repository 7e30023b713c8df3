// scvi.model.SCANVI: Xu et al. (2021). It is scVI with a classifier, and a prior of z for each class.
#include "network/models/models.hpp"

namespace syncyte {
namespace {

void build_scanvi(Planner& net) {
  const ModelOptions& options = net.options();
  const Outlet z = build_scvi(net);

  TowerSpec classifier{stack_of(Stacks::encoder, "classifier.classifier.0", options),
                       {options.linear_classifier ? "classifier.classifier.0" : "classifier.classifier.1"},
                       options.n_classes};
  classifier.stack.n_layers =
      options.linear_classifier ? 0 : options.classifier.n_layers.value_or(options.n_layers);
  classifier.stack.width = options.classifier.n_hidden;
  classifier.stack.dropout_rate = options.classifier.dropout_rate.value_or(options.dropout_rate);
  TowerSpec u_encoder = normal_encoder("encoder_z2_z1", options.n_latent, options);
  TowerSpec z_decoder{stack_of(Stacks::decoder, "decoder_z1_z2.decoder", options),
                      {"decoder_z1_z2.mean_decoder", "decoder_z1_z2.var_decoder"},
                      options.n_latent};
  u_encoder.stack.one_hots = z_decoder.stack.one_hots = StackSpec::OneHots::classes;
  classifier.stack.norms = z_decoder.stack.norms = Adapts::all;
  net.mix_classes(z, classifier, u_encoder, z_decoder);
}

}  // namespace

Description describe_scanvi() {
  Description model = describe_scvi();
  model.title = "scANVI";
  model.build = build_scanvi;
  model.scvi_class = "SCANVI";
  std::erase(model.arguments, "latent_distribution");
  model.keywords.emplace_back("latent_distribution");
  model.keyword_group = "model_kwargs";
  model.latent_key = "X_scANVI";
  model.posterior_stem = "scanvi_";
  return model;
}

}  // namespace syncyte
