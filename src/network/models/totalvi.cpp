// scvi.model.TOTALVI: Gayoso, Steier et al. (2021). It models genes as scVI does, and each protein as a
// mixture of a background and a foreground. docs/explanation/totalvi.md has the mathematics.
#include "core/error.hpp"
#include "network/models/models.hpp"

namespace syncyte {
namespace {

constexpr float largest_log_library = 15;

Latents encode_with_proteins(Planner& net) {
  const ModelOptions& options = net.options();
  const auto encode = [&](const std::string& stack, const std::string& heads, Index n_layers, Index width) {
    TowerSpec encoder{stack_of(Stacks::encoder, "encoder." + stack, options),
                      {"encoder." + heads + "_mean_encoder", "encoder." + heads + "_var_encoder"},
                      width};
    encoder.stack.n_layers = n_layers;
    encoder.stack.dropout_rate = options.totalvi.dropout_rate_encoder;
    if (options.encode_covariates) encoder.stack.one_hots = StackSpec::OneHots::covariates;
    encoder.stack.maps = Adapts::added_categories;
    return net.encode_genes(encoder, VarActivation::exp, true);
  };
  Latents latents{net.draw_latent(encode("encoder", "z", options.totalvi.n_layers_encoder, options.n_latent),
                                  options.latent_distribution)};
  if (net.keeps(!options.use_observed_lib_size && !net.data().has_size_factor))
    latents.library = net.draw_library(encode("l_gene_encoder", "l_gene", 1, 1), largest_log_library);
  return latents;
}

void add_adversary(Planner& net, Outlet z) {
  net.oppose_batches(z, {{.name = "adversarial_classifier.classifier.0",
                          .n_layers = 2,
                          .dropout_rate = 0.1,
                          .maps = Adapts::all,
                          .norms = Adapts::all,
                          .width = 32},
                         {"adversarial_classifier.classifier.1"},
                         net.data().n_categories[batch_column],
                         Adapts::all});
}

void build_totalvi(Planner& net) {
  const ModelOptions& options = net.options();
  net.take_covariates();
  const Latents latents = encode_with_proteins(net);
  const auto decode = [&](const std::string& name) {
    StackSpec stack = stack_of(Stacks::decoder, "decoder." + name, options);
    stack.n_layers = options.totalvi.n_layers_decoder;
    stack.dropout_rate = options.totalvi.dropout_rate_decoder;
    stack.one_hots = StackSpec::OneHots::covariates;
    stack.maps = Adapts::categories;
    stack.norms = Adapts::all;
    return net.decode(latents.z, stack, true);
  };
  const auto head = [](const std::string& name) { return name_in_stack("decoder." + name); };
  const Outlet genes = decode("px_decoder");
  const Outlet background = decode("py_back_decoder");
  const Outlet foreground = decode("py_fore_decoder");
  const Outlet mixing = decode("sigmoid_decoder");
  net.score_counts(genes, latents.library,
                   {.likelihood = options.gene_likelihood,
                    .dispersion = options.dispersion,
                    .scale_head = head("px_scale_decoder"),
                    .dropout_head = head("px_dropout_decoder_gene"),
                    .dispersion_table = "px_r",
                    .heads_take_covariates = true,
                    .dropout_input = mixing});
  const bool theta_is_by_batch = options.totalvi.protein_dispersion == ProteinDispersion::protein_batch;
  net.score_proteins({{{{background, {head("py_back_mean_log_alpha"), head("py_back_mean_log_beta")}},
                        {foreground, {head("py_fore_scale_decoder")}},
                        {mixing, {head("py_background_decoder")}}}},
                      {{{"py_r", theta_is_by_batch, {.constant = 1, .uniform_bound = 1}},
                        {"log_per_batch_efficiency"},
                        {"background_pro_alpha", true, {.constant = 3}, Adapts::all},
                        {"background_pro_log_beta", true, {}, Adapts::all}}}});
  if (options.has_adversary) add_adversary(net, latents.z);
}

// scvi-tools takes the other dispersions, and fails at the first step. It takes any other likelihood for nb.
void check_totalvi(const ModelOptions& options) {
  if (options.dispersion != Dispersion::gene && options.dispersion != Dispersion::gene_batch)
    refuse("totalVI has no --dispersion {}. Give gene or gene-batch.", name_of(options.dispersion));
  if (options.gene_likelihood != Likelihood::nb && options.gene_likelihood != Likelihood::zinb)
    refuse("totalVI has no --gene-likelihood {}. Give nb or zinb.", name_of(options.gene_likelihood));
  for (const auto& [name, is_given] :
       {std::pair{"--n-layers", options.n_layers != ModelOptions().n_layers},
        {"--dropout-rate", options.dropout_rate != ModelOptions().dropout_rate}}) {
    if (is_given) refuse("totalVI has no option {0}. Give {0}-encoder or {0}-decoder.", name);
  }
}

std::optional<std::string> torch_option_of_totalvi(const ModelOptions& options) {
  if (options.gene_likelihood == Likelihood::zinb) return "totalVI with --gene-likelihood zinb";
  if (!options.use_observed_lib_size) return "totalVI with --use-observed-lib-size false";
  return std::nullopt;
}

}  // namespace

Description describe_totalvi() {
  return {.title = "totalVI",
          .build = build_totalvi,
          .defaults = {.n_hidden = 256,
                       .n_latent = 20,
                       .gene_likelihood = Likelihood::nb,
                       .encode_covariates = true,
                       .kind = ModelKind::totalvi},
          .check = check_totalvi,
          .needs_torch = torch_option_of_totalvi,
          .takes_proteins = true,
          .can_be_annotated = false,
          .habits = Description::Habits{.batch_size = 256, .lr = 4e-3, .kl_warmup_steps_per_cell = 0.75},
          .scvi_class = "TOTALVI",
          .arguments = {"n_latent", "dispersion", "protein_dispersion", "gene_likelihood",
                        "latent_distribution", "override_missing_proteins"},
          .keywords = {"n_hidden", "n_layers_encoder", "n_layers_decoder", "dropout_rate_encoder",
                       "dropout_rate_decoder", "encode_covariates", "use_observed_lib_size", "use_batch_norm",
                       "use_layer_norm"},
          .keyword_group = "model_kwargs",
          .renamed = {{"dispersion", "gene_dispersion"}},
          .idle_tensors = {"encoder.l_gene_", "decoder.px_dropout_decoder_gene.", "library_log_"},
          .latent_axes = "encoder.z_mean_encoder.",
          .latent_key = "X_totalVI",
          .posterior_stem = "totalvi_"};
}

}  // namespace syncyte
