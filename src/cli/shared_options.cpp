#include "cli/shared_options.hpp"

#include <cmath>

#include "parallel/watchdog.hpp"

namespace syncyte::cli {
namespace {

enum class Preset : std::uint8_t { reference };
constexpr auto names_of(Preset /*tag*/) {
  return std::array{"reference"};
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
                             list_names(choices_of<ModelKind>())),
                 [&model](std::string_view option, std::string_view text) {
                   parse(option, text, model.kind);
                   model = defaults_of(model.kind);
                 });
  set.offer(choices_of<ModelKind>());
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
  set.offer(choices_of<Preset>());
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
  set.add("schedule", training.schedule, "KIND",
          "fast chooses the length and the rates; scvi-tools has the defaults below; auto is fast, unless an "
          "option "
          "of length, early stopping, rate, epsilon or KL weight is given");
  set.add("max-epochs", training.max_epochs, "N",
          "passes over the cells (default 8,000,000 / cells, from 10 to 400)");
  set.add("max-steps", training.max_steps, "N", "stop after this many steps");
  set.add("batch-size", training.batch_size, "N", "cells in a block");
  set.add("blocks-per-step", training.blocks_per_step, "K",
          "blocks in each step (default: one for each rank, or more on GPUs); with K given, any number of "
          "ranks trains the "
          "same model");
  set.add("train-size", training.train_size, "X",
          "the share of cells that train; the rest validate (default 0.9)");
  set.add("lr", training.lr, "X", "Adam's learning rate (default 0.001, rising with K)");
  set.add("n-steps-lr-warmup", training.n_steps_lr_warmup, "N",
          "steps over which the rate rises from 0.001 (default: none with --lr, else up to 50)");
  set.add("weight-decay", training.weight_decay, "X", "added to the gradient, times each weight");
  set.add("eps", training.eps, "X", "Adam's epsilon (default 0.01, falling with K unless --lr is given)");
  set.add("gradient-clip-val", training.gradient_clip_val, "X",
          "scale a step's gradient down to at most this length");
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

void add_device_option(OptionSet& set, RunOptions& running) {
  set.add("device", running.device, "NAME",
          "auto, cpu, cuda, or the GPUs that a node's ranks take in turn, such as 2,3");
  set.offer({"auto", "cpu", "cuda"});
}

void add_engine_options(OptionSet& set, RunOptions& running) {
  set.add("engine", running.engine, "NAME", "what computes the model");
  add_device_option(set, running);
  set.add("precision", running.precision, "NAME", "of the matrix products on a GPU");
  set.add("simd", running.simd, "NAME", "hold the kernels to one instruction set, such as avx2");
  set.offer({"avx512", "avx2", "sse4", "sse2"});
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
  set.add_custom("stall-timeout", "TIME", "end the job if a rank stalls for this long (default 10m)",
                 [](std::string_view option, std::string_view text) {
                   set_stall_seconds(std::max(1.0, parse_duration(option, text).value_or(INFINITY)));
                 });
}

void add_checkpoint_options(OptionSet& set, RunOptions& running) {
  set.add("resume", running.resume, "", "go on from the checkpoint in --out, if there is one");
  set.add_custom("checkpoint-every", "TIME", "such as 30s, 10m or 4h, or none (default 10m)",
                 [&running](std::string_view option, std::string_view text) {
                   running.checkpoint_every = parse_duration(option, text);
                 });
  set.add_custom("max-time", "TIME", "after this long, save a checkpoint and exit with status 75",
                 [&running](std::string_view option, std::string_view text) {
                   running.max_time = parse_duration(option, text);
                 });
  set.add("report", running.report, "", "write report.html, a page of pictures and scores");
}

}  // namespace syncyte::cli
