#include "cli/train_command.hpp"

#include "cli/data_options.hpp"
#include "cli/shared_options.hpp"
#include "commands/sweep/sweep.hpp"
#include "commands/train.hpp"
#include "parallel/agreement.hpp"

namespace syncyte::cli {
namespace {

struct SweptOption {
  std::string name;
  std::vector<std::string> values;
};

struct ManyOptions {
  std::vector<SweptOption> swept;
  std::string split_by;
  std::optional<Index> ranks_per_model;
};

bool chooses_genes(const std::string& option) {
  DataOptions data;
  OptionSet set("train");
  add_gene_filter_options(set, data);
  add_ranking_options(set, data);
  return set.has(option);
}

// Models that share their counts cannot differ in how those are read, or in which cells they have.
bool can_be_swept(const std::string& option) {
  TrainRequest request;
  OptionSet set("train");
  add_model_options(set, request.model);
  add_totalvi_options(set, request.model.totalvi);
  add_protein_training_options(set, request.training);
  add_training_options(set, request.training);
  constexpr std::array keys{"batch-key",
                            "labels-key",
                            "size-factor-key",
                            "categorical-covariate-keys",
                            "continuous-covariate-keys",
                            "train-cells"};
  return set.has(option) || chooses_genes(option) || std::ranges::count(keys, option) > 0;
}

void add_swept(std::string_view text, const OptionSet& set, std::vector<SweptOption>& swept) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    refuse("--sweep is {}. Give an option and its values, as in n-latent=10,30.", in_quotes(text));
  SweptOption option{lower_case(trim(text.substr(0, equals)))};
  std::ranges::replace(option.name, '_', '-');
  option.name.erase(0, option.name.find_first_not_of('-'));
  if (!can_be_swept(option.name)) {
    std::vector<std::string> names;
    for (const OptionDescription& each : set.describe()) names.push_back(each.name);
    refuse(
        "--sweep cannot vary {}.{} Give an option of the model or the training, a covariate's key, or an "
        "option "
        "that chooses genes.",
        in_quotes(option.name), set.has(option.name) ? "" : suggestion(option.name, names));
  }
  parse("--sweep " + option.name, text.substr(equals + 1), option.values);
  if (option.values.empty() ||
      std::set(option.values.begin(), option.values.end()).size() < option.values.size() ||
      std::ranges::count(swept, option.name, &SweptOption::name) > 0)
    refuse("--sweep {0} has no value, or one twice. Give each once, as in --sweep {0}=A,B.", option.name);
  swept.push_back(std::move(option));
}

void add_train_options(OptionSet& set, TrainRequest& request, ManyOptions& many) {
  add_output_options(set, request.out, request.running, "DIR", "the folder for the results");
  set.add("init-from", request.init_from, "MODEL",
          "continue training this model, with its options, genes and covariates");
  set.heading("Many models");
  set.add_repeated(
      "sweep", "OPTION=A,B",
      "train a model for each of these values, and for each combination if it is repeated",
      [&](std::string_view /*option*/, std::string_view text) { add_swept(text, set, many.swept); });
  set.add("split-by", many.split_by, "COLUMN", "train a model on each category of this column");
  set.add("ranks-per-model", many.ranks_per_model, "N",
          "the MPI ranks that train each of those (default 1, or more if there are spare ranks)");
  add_run_options(set, request);
}

// Each is what the command would be with its values as options. The last option varies fastest.
std::vector<SweepVariant> list_variants(const Invocation& call, std::span<const SweptOption> swept) {
  Index n_variants = 1;
  for (const SweptOption& option : swept) {
    n_variants *= std::ssize(option.values);
    if (n_variants > most_swept_models)
      refuse("--sweep gives over {} models. Give fewer values.", with_commas(most_swept_models));
  }
  std::vector<SweepVariant> variants(n_variants);
  for (Index number = 0; SweepVariant& variant : variants) {
    std::vector<std::string> arguments;
    for (Index period = n_variants; const SweptOption& option : swept) {
      period /= std::ssize(option.values);
      variant.values.push_back(option.values[number / period % std::ssize(option.values)]);
      arguments.push_back(fmt::format("--{}={}", option.name, variant.values.back()));
    }
    arguments.insert(arguments.end(), call.arguments.begin(), call.arguments.end());
    ManyOptions unused;
    CommonOptions common;
    OptionSet set("train");
    add_train_options(set, variant.request, unused);
    add_common_options(set, common);
    variant.request.inputs = set.parse(arguments);
    ++number;
  }
  return variants;
}

}  // namespace

void add_run_options(OptionSet& set, TrainRequest& request) {
  add_data_options(set, request.data);
  add_model_options(set, request.model);
  add_protein_options(set, request.data);
  add_totalvi_options(set, request.model.totalvi);
  add_protein_training_options(set, request.training);
  add_training_options(set, request.training);
  set.note_names_in(request.named);
  set.heading("Running");
  add_engine_options(set, request.running);
  add_checkpoint_options(set, request.running);
  add_threads_option(set, request.running);
  add_memory_options(set, request.running);
}

void run_train(const Invocation& call) {
  TrainRequest request;
  ManyOptions many;
  OptionSet set("train");
  add_train_options(set, request, many);
  if (!parse_command(call, set, &request.inputs, &request.out)) return;
  const bool is_one = many.swept.empty() && many.split_by.empty();
  SweepRequest sweep{.split_by = many.split_by,
                     .ranks_per_model = many.ranks_per_model,
                     .set_speaks = [&](bool speaks) { call.console.set_speaks(speaks); }};
  agree(call.cluster.world, [&] {
    if (is_one && many.ranks_per_model)
      refuse("--ranks-per-model is for many models. Give --sweep or --split-by, or leave it out.");
    for (const SweptOption& option : many.swept) {
      if (request.named.contains(option.name))
        refuse("--{} is given, and is also in --sweep. Leave one of them out.", option.name);
      sweep.options.push_back(option.name);
      sweep.varies_genes = sweep.varies_genes || chooses_genes(option.name);
    }
    if (!is_one) sweep.variants = list_variants(call, many.swept);
  });
  is_one ? train(request, call.cluster, call.console) : train_many(sweep, call.cluster, call.console);
}

}  // namespace syncyte::cli
