#include "commands/sweep/model_list.hpp"

#include <fstream>

#include "atlas/query/cell_query.hpp"
#include "commands/run/derived_run.hpp"
#include "training/fit/schedule_choice.hpp"
#include "training/run/record_parts.hpp"

namespace syncyte {
namespace {

// A label may be any text. A folder's name needs no quotes in a shell, and cannot be hidden or an option.
std::string folder_word(std::string_view text) {
  constexpr std::size_t most_bytes = 48;
  std::string word;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (word.size() >= most_bytes + 3 || (word.size() >= most_bytes && (byte & 0xC0U) != 0x80U)) break;
    const bool is_inner = !word.empty() && (letter == '-' || letter == '.');
    word += std::isalnum(byte) != 0 || byte >= 0x80 || letter == '+' || is_inner ? letter : '_';
  }
  return word.empty() ? "_" : word;
}

// Some file systems do not tell capitals apart.
std::string unused_name(const std::string& name, std::set<std::string>& used) {
  std::string result = name;
  for (int number = 2; !used.insert(lower_case(result)).second; ++number)
    result = fmt::format("{}_{}", name, number);
  return result;
}

// The --cells with which the part could be trained alone.
std::string condition_of_part(const std::string& cells, const std::string& column, const Category& category) {
  std::string value = to_text(category);
  if (std::holds_alternative<std::string>(category)) {
    for (std::size_t i = 0; (i = value.find_first_of("\\'", i)) != std::string::npos; i += 2)
      value.insert(i, "\\");
    value = "'" + value + "'";
  }
  const std::string own = fmt::format("{} == {}", query_name(column), value);
  return cells.empty() || cells.starts_with('@') ? own : fmt::format("({}) and {}", cells, own);
}

double cost_of(TrainRequest request, Index n_cells, Index n_genes) {
  choose_schedule(request);
  const TrainingOptions& training = request.training;
  const ModelOptions& model = request.model;
  const Index blocks = training.blocks_per_step.value_or(1);
  const Index step_cells = std::min(n_cells, blocks * training.batch_size);
  const Schedule schedule(training, n_cells, divide_up(n_cells, step_cells), blocks);
  const Index heads = model.gene_likelihood == Likelihood::zinb ? 3 : 2;
  const Index inputs = heads * std::min(n_genes, request.data.n_top_genes.value_or(n_genes)) +
                       2 * (model.n_layers - 1) * model.n_hidden + 3 * model.n_latent;
  return static_cast<double>(schedule.steps()) * static_cast<double>(step_cells * model.n_hidden * inputs);
}

// Of the epoch whose weights were kept.
std::string validation_elbo(const std::filesystem::path& folder, Index epoch) {
  std::ifstream history(folder / "history.csv");
  std::string field;
  for (Index line = 0; line <= epoch; ++line) std::getline(history, field);
  for (int column = 0; column < 3; ++column) std::getline(history, field, ',');
  return field;
}

}  // namespace

std::vector<ListedModel> list_models(const SweepRequest& request, const CellGroups& parts,
                                     const Dataset& whole) {
  const bool is_split = !request.split_by.empty();
  const std::vector<Index> sizes = is_split ? group_sizes(parts) : std::vector{whole.n_cells()};
  const Index n_models = (std::ssize(sizes) - std::ranges::count(sizes, 0)) * std::ssize(request.variants);
  if (n_models == 0 || n_models > most_swept_models)
    refuse("--split-by {} gives {}, and the limit is from 1 to {}. Give another column.",
           in_quotes(request.split_by), counted(n_models, "model"), with_commas(most_swept_models));
  std::vector<ListedModel> models;
  std::set<std::string> used{"runs.csv", "run.json", "latent.h5ad", "model.h5", "model.pt"};
  for (std::int32_t code = 0; code < std::ssize(sizes); ++code) {
    if (sizes[code] == 0) continue;
    for (const SweepVariant& variant : request.variants) {
      ListedModel model{.values = variant.values, .request = variant.request, .code = code};
      if (is_split) {
        const Category& category = parts.column.categories[code];
        model.name = folder_word(*model.values.insert(model.values.begin(), to_text(category)));
        model.request.data.cells = condition_of_part(model.request.data.cells, request.split_by, category);
      }
      for (std::size_t i = 0; i < variant.values.size(); ++i)
        model.name += fmt::format("{}{}={}", model.name.empty() ? "" : "_", request.options[i],
                                  folder_word(variant.values[i]));
      model.name = unused_name(model.name, used);
      model.request.out = std::filesystem::path(model.request.out) / model.name;
      model.cost = cost_of(model.request, sizes[code], std::ssize(whole.gene_names()));
      models.push_back(std::move(model));
    }
  }
  return models;
}

std::string runs_csv(const SweepRequest& request, std::span<const ListedModel> models,
                     std::span<const ModelOutcome> outcomes) {
  constexpr std::array figures{"cells", "genes", "epochs", "blocks_per_step", "total_seconds"};
  std::string csv = request.split_by.empty() ? "run" : "run,part";
  for (std::string option : request.options) {
    std::ranges::replace(option, '-', '_');
    csv += ',' + option;
  }
  // An option that is swept has its column already.
  const auto is_shown = [&](std::string_view name) {
    return name != "blocks_per_step" || std::ranges::count(request.options, "blocks-per-step") == 0;
  };
  csv += ",status";
  for (const char* const name : figures) csv += is_shown(name) ? fmt::format(",{}", name) : "";
  csv += ",elbo_validation,error\n";
  for (std::size_t i = 0; i < models.size(); ++i) {
    const std::filesystem::path folder = models[i].request.out;
    const bool is_finished = outcomes[i].status == ModelOutcome::Status::finished;
    const Json facts = is_finished ? Json::parse(std::ifstream(folder / "run.json")) : Json();
    csv += csv_field(models[i].name);
    for (const std::string& value : models[i].values) csv += ',' + csv_field(value);
    csv += fmt::format(",{}", name_of(outcomes[i].status));
    for (const char* const name : figures) {
      if (is_shown(name)) csv += ',' + (is_finished ? facts.at(name).dump() : "");
    }
    csv += fmt::format(",{},{}\n", is_finished ? validation_elbo(folder, facts.at("kept_epoch")) : "",
                       outcomes[i].error.empty() ? "" : csv_field(outcomes[i].error));
  }
  return csv;
}

}  // namespace syncyte
