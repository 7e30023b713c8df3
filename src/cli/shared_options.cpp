#include "cli/shared_options.hpp"

#include <cmath>

#include "parallel/watchdog.hpp"

namespace syncyte::cli {
namespace {

enum class Preset : std::uint8_t { reference };
constexpr auto names_of(Preset /*tag*/) {
  return std::array{"reference"};
}

// The first of ModelKind, which are those that `train` starts from.
enum class TrainedKind : std::uint8_t { scvi, linear, totalvi };
constexpr auto names_of(TrainedKind /*tag*/) {
  return std::array{"scvi", "linear", "totalvi"};
}

// Seconds, from 90s, 10m, 1.5h, 2d, 1h30m, or Slurm's 4:00:00 and 1-12:00:00. A bare number could mean
// seconds or, as in Slurm, minutes, so it is refused.
std::optional<double> parse_duration(std::string_view option, std::string_view text) {
  if (is_none(text)) return std::nullopt;
  std::string rest = lower_case(trim(text));
  if (std::ranges::count(rest, ':') == 2) {
    std::ranges::replace(rest, '-', 'd');
    for (const char unit : {'h', 'm'}) rest[rest.find(':')] = unit;
    rest += 's';
  }
  double seconds = rest.empty() ? NAN : 0;
  while (!rest.empty() && rest != "0") {
    const std::size_t unit = std::min(rest.find_first_of("smhd"), rest.size());
    const std::size_t end = std::min(rest.find_first_of("0123456789", unit), rest.size());
    const std::map<std::string_view, double> units{{"s", 1},    {"sec", 1},  {"m", 60},
                                                   {"min", 60}, {"h", 3600}, {"d", 86400}};
    const auto found = units.find(trim(std::string_view(rest).substr(unit, end - unit)));
    seconds += found == units.end() ? NAN : found->second * parse_number(rest.substr(0, unit)).value_or(NAN);
    rest.erase(0, end);
  }
  if (!(seconds >= 0 && seconds < 1e9))
    refuse("{} is {}. Give a time with its unit, such as 30s, 10m or 4h.", option, in_quotes(text));
  return seconds;
}

}  // namespace

void add_model_options(OptionSet& set, ModelOptions& model) {
  set.heading("Model");
  // These two come first, so that other options override them.
  set.add_custom("model", "KIND",
                 fmt::format("the model to train: {} (default scvi); the defaults below are scVI's",
                             list_names(choices_of<TrainedKind>())),
                 [&model](std::string_view option, std::string_view text) {
                   TrainedKind kind{};
                   parse(option, text, kind);
                   model = defaults_of(static_cast<ModelKind>(kind));
                 });
  set.offer(choices_of<TrainedKind>());
  set.add_custom("preset", "reference",
                 "the settings that scArches recommends for a reference: layer norm in place of batch norm, "
                 "with --encode-covariates and without --deeply-inject-covariates",
                 [&model](std::string_view option, std::string_view text) {
                   Preset preset{};
                   parse(option, text, preset);
                   model.use_layer_norm = Stacks::both;
                   model.use_batch_norm = Stacks::none;
                   model.encode_covariates = true;
                   model.deeply_inject_covariates = model.kind == ModelKind::totalvi;  // which has no choice
                 });
  set.offer(choices_of<Preset>());
  set.add("n-hidden", model.n_hidden, "N", "units in each hidden layer");
  set.add("n-latent", model.n_latent, "N", "dimensions of the latent space");
  set.add("n-layers", model.n_layers, "N", "hidden layers in the encoder, and in the decoder");
  set.add("dropout-rate", model.dropout_rate, "X", "the dropout rate in the encoder");
  set.add("dispersion", model.dispersion, "KIND", "what the dispersion varies by");
  set.add("gene-likelihood", model.gene_likelihood, "KIND", "the distribution of the counts");
  set.add("latent-distribution", model.latent_distribution, "KIND",
          "the distribution of the latent variables; ln is logistic normal");
  set.add("use-observed-lib-size", model.use_observed_lib_size, "",
          "use each cell's total counts as its library size; with false, the model infers it");
  set.add("use-batch-norm", model.use_batch_norm, "WHERE", "where to use batch normalisation");
  set.add("use-layer-norm", model.use_layer_norm, "WHERE", "where to use layer normalisation");
  set.add("encode-covariates", model.encode_covariates, "",
          "give the batch and covariates to the encoder, as well as the decoder");
  set.add("deeply-inject-covariates", model.deeply_inject_covariates, "",
          "give the covariates to every hidden layer; with false, only to the first");
  set.add("batch-representation", model.batch_representation, "KIND",
          "how the batch is given to the network");
  set.add("var-activation", model.var_activation, "KIND",
          "the function that makes the latent variances positive; softplus is less likely to diverge");
}

void add_totalvi_options(OptionSet& set, TotalviOptions& totalvi) {
  set.add("n-layers-encoder", totalvi.n_layers_encoder, "N", "hidden layers in totalVI's encoder");
  set.add("n-layers-decoder", totalvi.n_layers_decoder, "N", "hidden layers in each of its decoders");
  set.add("dropout-rate-encoder", totalvi.dropout_rate_encoder, "X", "the dropout rate in its encoder");
  set.add("dropout-rate-decoder", totalvi.dropout_rate_decoder, "X", "the dropout rate in its decoders");
  set.add("protein-dispersion", totalvi.protein_dispersion, "KIND",
          "what the proteins' dispersion varies by");
  set.add("override-missing-proteins", totalvi.override_missing_proteins, "",
          "take a protein that is zero all through a batch as measured there");
}

void add_protein_training_options(OptionSet& set, TrainingOptions& training) {
  set.add(
      "adversarial-classifier", training.adversarial_classifier, "",
      "mix the batches by training against a classifier of them (default: if some cells lack some proteins)");
  set.add("empirical-protein-background-prior", training.empirical_protein_background_prior, "",
          "start each batch's background prior as scvi-tools estimates it (default: with over 10 proteins, "
          "unless the fast schedule starts it)");
}

void add_training_options(OptionSet& set, TrainingOptions& training) {
  set.heading("Training");
  set.add(
      "schedule", training.schedule, "KIND",
      "fast chooses the epochs and the learning rate from the data; scvi-tools uses the defaults below; auto "
      "is fast, unless you set the epochs, steps, early stopping, learning rate, epsilon or KL weight");
  set.add("max-epochs", training.max_epochs, "N",
          "passes over the cells (default 8,000,000 / cells, from 10 to 400)");
  set.add("max-steps", training.max_steps, "N", "stop after this many steps");
  set.add("batch-size", training.batch_size, "N", "cells in a minibatch");
  set.add("blocks-per-step", training.blocks_per_step, "N",
          "minibatches averaged in each step (default: one for each MPI rank, or more on GPUs); if you set "
          "it, any number of ranks trains the same model");
  set.add("train-size", training.train_size, "X",
          "the fraction of cells to train on; the rest are held out for validation (default 0.9)");
  set.add("lr", training.lr, "X",
          "Adam's learning rate (default 0.001, and higher with several minibatches per step)");
  set.add("n-steps-lr-warmup", training.n_steps_lr_warmup, "N",
          "steps over which the learning rate rises from 0.001 (default: none with --lr, else up to 50)");
  set.add("weight-decay", training.weight_decay, "X", "the L2 penalty on the weights");
  set.add("eps", training.eps, "X",
          "Adam's epsilon (default 0.01, and lower with several minibatches per step unless --lr is given)");
  set.add("gradient-clip-val", training.gradient_clip_val, "X",
          "clip the norm of each step's gradient to this value");
  set.add_custom("n-epochs-kl-warmup", "N",
                 "epochs over which the KL weight rises; 0 or none for no warm-up (default 400)",
                 [&training](std::string_view option, std::string_view text) {
                   parse(option, is_none(text) ? "0" : text, training.n_epochs_kl_warmup);
                 });
  set.add("n-steps-kl-warmup", training.n_steps_kl_warmup, "N",
          "the KL warm-up in steps, which overrides that in epochs");
  set.add("min-kl-weight", training.min_kl_weight, "X", "the KL weight at the start of the warm-up");
  set.add("max-kl-weight", training.max_kl_weight, "X", "the KL weight after the warm-up");
  set.add("early-stopping", training.early_stopping, "",
          "stop when the validation ELBO levels off, and keep the best weights");
  set.add("early-stopping-patience", training.early_stopping_patience, "N",
          "epochs without improvement before stopping");
  set.add("early-stopping-min-delta", training.early_stopping_min_delta, "X",
          "the smallest drop in the validation loss that counts as an improvement");
  set.add("reduce-lr-on-plateau", training.reduce_lr_on_plateau, "",
          "lower the learning rate when the validation ELBO levels off");
  set.add("lr-factor", training.lr_factor, "X", "the factor by which the learning rate is then lowered");
  set.add("lr-patience", training.lr_patience, "N",
          "epochs without improvement before the learning rate is lowered");
  set.add("seed", training.seed, "N",
          "the random seed, for the validation split, the initial weights and training");
}

void add_device_option(OptionSet& set, RunOptions& running) {
  set.add("device", running.device, "NAME",
          "auto, cpu, cuda, or the numbers of the GPUs to use on each node, such as 2,3");
  set.offer({"auto", "cpu", "cuda"});
}

void add_engine_options(OptionSet& set, RunOptions& running) {
  set.add("engine", running.engine, "NAME", "the code that computes the model");
  add_device_option(set, running);
  set.add("precision", running.precision, "NAME", "the precision of matrix products in training");
  set.add("simd", running.simd, "NAME", "use only this CPU instruction set, such as avx2");
  set.offer({"avx512", "avx2", "sse4", "sse2"});
  set.add("placement", running.placement, "NAME",
          "where the counts are kept: all of them in each node's memory (replicate), divided among the nodes "
          "(shard), or on disk (stream)");
}

void add_memory_options(OptionSet& set, RunOptions& running) {
  set.add_custom("max-memory", "SIZE",
                 "the most memory to use on each node, such as 4G (default: what is available)",
                 [&running](std::string_view option, std::string_view text) {
                   if (!is_none(text)) running.max_memory = parse_bytes(option, text);
                 });
  set.add("scratch", running.scratch, "DIR", "where temporary files go (default: beside the output)");
}

void add_threads_option(OptionSet& set, RunOptions& running) {
  set.add("threads", running.threads, "N",
          "threads in each MPI rank (default: its share of the CPUs, up to 64)");
  set.add_custom("stall-timeout", "TIME",
                 "end the job if an MPI rank makes no progress for this long (default 10m)",
                 [](std::string_view option, std::string_view text) {
                   set_stall_seconds(std::max(1.0, parse_duration(option, text).value_or(INFINITY)));
                 });
}

void add_streaming_options(OptionSet& set, RunOptions& running) {
  set.heading("Running");
  add_threads_option(set, running);
  add_memory_options(set, running);
}

void add_resume_options(OptionSet& set, RunOptions& running) {
  set.add("resume", running.resume, "", "continue from the checkpoint in --out, if there is one");
  set.add_custom("checkpoint-every", "TIME",
                 "how often to save a checkpoint, such as 30s, 10m or 4h, or none (default 10m)",
                 [&running](std::string_view option, std::string_view text) {
                   running.checkpoint_every = parse_duration(option, text);
                 });
  set.add_custom("max-time", "TIME", "after this long, save a checkpoint and exit with status 75",
                 [&running](std::string_view option, std::string_view text) {
                   running.max_time = parse_duration(option, text);
                 });
}

void add_checkpoint_options(OptionSet& set, RunOptions& running) {
  add_resume_options(set, running);
  set.add("report", running.report, "",
          "write report.html, with a UMAP, the training curves and integration scores");
}

}  // namespace syncyte::cli
