#include "shared_options.hpp"

namespace syncyte::cli {
namespace {

enum class Preset : std::uint8_t { reference };
constexpr auto names_of(Preset /*tag*/) {
  return std::array{"reference"};
}

}  // namespace

void add_model_options(OptionSet& set, ModelOptions& model) {
  set.heading("Model");
  // First, so that other options override it.
  set.add_custom("preset", "reference",
                 "what scArches needs: layer norm, no batch norm, encoded covariates, no deep injection",
                 [&model](std::string_view option, std::string_view text) {
                   Preset preset{};
                   parse(option, text, preset);
                   model.use_layer_norm = Stacks::both;
                   model.use_batch_norm = Stacks::none;
                   model.encode_covariates = true;
                   model.deeply_inject_covariates = false;
                 });
  set.add("n-hidden", model.n_hidden, "N", "units in each hidden layer");
  set.add("n-latent", model.n_latent, "N", "dimensions of the latent space");
  set.add("n-layers", model.n_layers, "N", "hidden layers in encoder and in decoder");
  set.add("dropout-rate", model.dropout_rate, "X", "dropout in the encoder");
  set.add("dispersion", model.dispersion, "KIND", "what the dispersion varies by");
  set.add("gene-likelihood", model.gene_likelihood, "KIND", "the distribution of a count");
  set.add("latent-distribution", model.latent_distribution, "KIND", "the distribution of z");
  set.add("use-observed-lib-size", model.use_observed_lib_size, "",
          "false makes the library size a latent variable");
  set.add("use-batch-norm", model.use_batch_norm, "WHERE", "batch normalisation");
  set.add("use-layer-norm", model.use_layer_norm, "WHERE", "layer normalisation");
  set.add("encode-covariates", model.encode_covariates, "", "give the covariates to the encoder too");
  set.add("deeply-inject-covariates", model.deeply_inject_covariates, "",
          "false gives them only to a stack's first layer");
  set.add("batch-representation", model.batch_representation, "KIND", "how the batch enters");
  set.add("var-activation", model.var_activation, "KIND",
          "what gives the variance of z; softplus is less apt to diverge");
}

void add_training_options(OptionSet& set, TrainingOptions& training) {
  set.heading("Training");
  set.add("max-epochs", training.max_epochs, "N",
          "passes over the cells (default 8,000,000 / cells, from 10 to 400)");
  set.add("max-steps", training.max_steps, "N", "stop after this many steps");
  set.add("batch-size", training.batch_size, "N", "cells in a block");
  set.add("blocks-per-step", training.blocks_per_step, "K",
          "blocks in each step (default: the number of ranks); with K given, any number of ranks trains the "
          "same model");
  set.add("train-size", training.train_size, "X",
          "the share of cells that train; the rest validate (default 0.9)");
  set.add("lr", training.lr, "X", "Adam's learning rate (default 0.001, rising with K)");
  set.add("n-steps-lr-warmup", training.n_steps_lr_warmup, "N",
          "steps over which the rate rises from 0.001 (default: none with --lr, else up to 50)");
  set.add("weight-decay", training.weight_decay, "X", "added to the gradient, times each weight");
  set.add("eps", training.eps, "X", "Adam's epsilon (default 0.01, falling with K unless --lr is given)");
  set.add_custom("n-epochs-kl-warmup", "N",
                 "epochs over which the KL weight rises; 0 or none for no warm-up (default 400)",
                 [&training](std::string_view option, std::string_view text) {
                   parse(option, is_none(text) ? "0" : text, training.n_epochs_kl_warmup);
                 });
  set.add("n-steps-kl-warmup", training.n_steps_kl_warmup, "N", "the same in steps; it wins over the epochs");
  set.add("min-kl-weight", training.min_kl_weight, "X", "the KL weight at the start of the warm-up");
  set.add("max-kl-weight", training.max_kl_weight, "X", "the KL weight at its end");
  set.add("early-stopping", training.early_stopping, "",
          "stop when the validation ELBO levels off, and keep the best weights");
  set.add("early-stopping-patience", training.early_stopping_patience, "N",
          "epochs without improvement before stopping");
  set.add("early-stopping-min-delta", training.early_stopping_min_delta, "X",
          "the least fall that counts as improvement");
  set.add("reduce-lr-on-plateau", training.reduce_lr_on_plateau, "",
          "lower the learning rate when the validation ELBO levels off");
  set.add("lr-factor", training.lr_factor, "X", "what it is then multiplied by");
  set.add("lr-patience", training.lr_patience, "N", "epochs without improvement to let pass first");
  set.add("seed", training.seed, "N", "for the split, the initial weights and all noise");
}

void add_engine_options(OptionSet& set, RunOptions& running) {
  set.add("engine", running.engine, "NAME", "what computes the model");
  set.add("precision", running.precision, "NAME", "of the arithmetic");
  set.add("simd", running.simd, "NAME", "hold the kernels to one instruction set, such as avx2");
  set.add("placement", running.placement, "NAME", "what each node holds");
}

void add_memory_options(OptionSet& set, RunOptions& running) {
  set.add_custom("max-memory", "SIZE",
                 "the most to allocate on each node, such as 4G (default: what is available)",
                 [&running](std::string_view option, std::string_view text) {
                   if (!is_none(text)) running.max_memory = parse_bytes(option, text);
                 });
  set.add("scratch", running.scratch, "DIR", "where temporary files go (default: beside the output)");
}

void add_threads_option(OptionSet& set, RunOptions& running) {
  set.add("threads", running.threads, "N", "threads on each rank (default: its share of its CPUs, up to 16)");
}

}  // namespace syncyte::cli
