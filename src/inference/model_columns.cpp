#include "inference/model_columns.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/text.hpp"
#include "engine/evaluator.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

constexpr std::string_view continuous_keys_option = "--continuous-covariate-keys";

std::string_view option_of_column(Index column) {
  if (column == batch_column) return "--batch-key";
  return column == label_column ? "--labels-key" : "--categorical-covariate-keys";
}

void default_keys(std::vector<std::string>& given, const std::vector<std::string>& own,
                  std::string_view option) {
  if (given.empty()) given = own;
  if (given.size() == own.size()) return;
  if (own.empty()) refuse("The model has no such covariates. Leave out {}.", option);
  refuse("{} has {}, and the model has {}: {}. Give one for each, in that order.", option,
         counted(std::ssize(given), "column"), own.size(), list_names(own));
}

// The first release did not note that in the model, but did in the run.json beside it.
bool was_trained_on_raw(const std::filesystem::path& model_file) {
  const auto record =
      nlohmann::json::parse(std::ifstream(model_file.parent_path() / "run.json"), nullptr, false);
  const auto use_raw = "/options/use_raw"_json_pointer;
  return record.contains(use_raw) && record[use_raw] == true;
}

KnownLabels known_labels(const Model& model) {
  KnownLabels known{.sources = model.registry.sources};
  for (const CategoricalColumn& column : model.registry.categorical) {
    if (std::ranges::any_of(split_key(column.key),
                            [](const std::string& name) { return name.starts_with("source"); }))
      std::ranges::move(to_texts(column.categories), std::back_inserter(known.of_sources));
    if (model.data_identity.empty() && std::holds_alternative<double>(column.categories[0]))
      known.numeric_keys.push_back(column.key);
  }
  return known;
}

std::vector<float> read_numbers(const Obs& obs, const std::string& key, Range cells,
                                std::string_view option) {
  std::vector<float> numbers;
  for (const auto& value : obs.read(key, cells)) {
    const double number = value ? as_number(*value).value_or(NAN) : NAN;
    if (!(std::abs(number) < 1e30)) {
      refuse("{}: column {} of obs {}. Give {} a column of finite numbers.", obs.inputs().name(),
             in_quotes(key), value ? "holds " + in_quotes(to_text(*value)) : "has missing values", option);
    }
    numbers.push_back(static_cast<float>(number));
  }
  return numbers;
}

}  // namespace

Model open_model(const std::string& path, const Communicator& ranks) {
  Model model;
  agree(ranks, [&] {
    model = open_model(std::filesystem::path(path));
    if (model.options.kind == ModelKind::solo)
      refuse(
          "{} is a SOLO classifier. Give the scVI model that it was made from, and this to --classifier of "
          "syncyte doublets.",
          printable(path));
    if (model.data_identity.empty() && model.registry.layer.empty() &&
        was_trained_on_raw(model_file_at(path)))
      model.registry.use_raw = true;
  });
  const std::string own = model_identity(model);
  const std::string first = ranks.broadcast(own);
  agree(ranks, [&] {
    if (own == first) return;
    refuse(
        "{} is another model for rank {} than for rank 0. Copy it to every node again, once it is complete.",
        printable(path), ranks.rank());
  });
  return model;
}

DataOptions options_for(const Model& model, DataOptions given, const Communicator& ranks) {
  const Registry& registry = model.registry;
  given.model_genes = registry.genes;
  given.model_layer = registry.layer;
  given.model_uses_raw = registry.use_raw;
  given.known = known_labels(model);
  given.model_proteins = registry.proteins.names;
  given.takes_proteins = !given.model_proteins.empty();
  if (ProteinPlace& place = given.proteins; !place.is_given()) {
    const ProteinPlace& own = registry.proteins.place;
    place = {own.obsm_key, place.names_key.empty() ? own.names_key : place.names_key, own.modality,
             place.layer.empty() ? own.layer : place.layer};
  }
  if (given.batch_key.empty()) given.batch_key = registry.categorical[batch_column].key;
  if (given.labels_key.empty()) given.labels_key = registry.categorical[label_column].key;
  if (given.size_factor_key.empty()) given.size_factor_key = registry.size_factor_key;
  std::vector<std::string> keys;
  for (const auto& column : std::span(registry.categorical).subspan(first_covariate_column))
    keys.push_back(column.key);
  agree(ranks, [&] {
    default_keys(given.categorical_covariate_keys, keys, option_of_column(first_covariate_column));
    default_keys(given.continuous_covariate_keys, registry.continuous_keys, continuous_keys_option);
    if (registry.size_factor_key.empty() && !given.size_factor_key.empty())
      refuse("The model was trained without a size factor. Leave out --size-factor-key.");
  });
  return given;
}

std::vector<Index> count_groups(const Grouping& groups, Index n_cells, const Communicator& ranks) {
  std::vector<Index> counts(groups.categories().size() + 1);
  std::vector<std::int32_t> codes;
  share_pieces(n_cells, ranks, ranks, [&](Range cells) {
    codes.resize(cells.size());
    groups.read_codes(cells, codes);
    for (const std::int32_t code : codes) ++(code < 0 ? counts.back() : counts[code]);
  });
  ranks.combine_each(std::span(counts), Combine::sum);
  return counts;
}

std::vector<std::int32_t> match_labels(std::span<const Category> labels, std::span<const Category> known) {
  std::unordered_map<std::string, std::int32_t> places;
  for (std::int32_t place = 0; const Category& label : known) places.emplace(to_text(label), place++);
  // pandas writes the real number 2 as 2.0.
  for (std::int32_t place = 0; const Category& label : known) {
    if (std::holds_alternative<double>(label)) places.emplace(to_text(label) + ".0", place);
    ++place;
  }
  std::vector<std::int32_t> codes;
  for (const Category& label : labels) {
    const auto found = places.find(to_text(label));
    codes.push_back(found == places.end() ? -1 : found->second);
  }
  return codes;
}

std::vector<Index> find_labels(std::span<const std::string> items, std::span<const Category> known,
                               std::string_view option, std::string_view what) {
  const std::vector<std::string> names = to_texts(known);
  const auto place_of = [&](const std::string& wanted) {
    auto found = std::ranges::find(names, wanted);
    if (found == names.end())
      found = std::ranges::find_if(
          names, [&](const std::string& name) { return split_key(name) == split_key(wanted); });
    return found - names.begin();
  };
  std::vector<Index> places;
  while (!items.empty()) {
    constexpr std::size_t most_parts = 8;
    std::size_t parts = std::min(most_parts, items.size());
    const auto joined = [&] { return fmt::format("{}", fmt::join(items.first(parts), ",")); };
    while (parts > 0 && place_of(joined()) == std::ssize(names)) --parts;
    if (parts == 0) {
      refuse("{} has {}, which is not among {}.{} They are {}.", option, in_quotes(items[0]), what,
             suggestion(items[0], names), list_names(names));
    }
    if (const Index place = place_of(joined()); std::ranges::count(places, place) == 0)
      places.push_back(place);
    items = items.subspan(parts);
  }
  return places;
}

void add_categories(CategoricalColumn& column, std::span<const Category> more) {
  std::vector<Category>& all = column.categories;
  all.insert(all.end(), more.begin(), more.end());
  if (all.empty() || all.front().index() == all.back().index()) return;
  for (Category& category : all) category = to_text(category);
}

ModelColumns::ModelColumns(const Obs& obs, const Model& model, const DataOptions& options,
                           const ColumnNeeds& needs, const Communicator& ranks)
    : obs_(obs), needs_(needs), registry_(model.registry), n_shared_(registry_.categorical.size()) {
  registry_.continuous_keys = options.continuous_covariate_keys;
  registry_.size_factor_key = options.size_factor_key;
  needs_.size_factor = needs.size_factor && !options.size_factor_key.empty();
  if (needs.batch) match(batch_column, options.batch_key, ranks);
  if (needs.trains && model.options.dispersion == Dispersion::gene_label)
    match(label_column, options.labels_key, ranks);
  for (Index i = 0; needs.covariates && i < std::ssize(options.categorical_covariate_keys); ++i)
    match(first_covariate_column + i, options.categorical_covariate_keys[i], ranks);
  agree(ranks, [&] {
    if (needs_.size_factor) obs.type(options.size_factor_key, "--size-factor-key");
    if (!needs.covariates) return;
    for (const std::string& key : options.continuous_covariate_keys) obs.type(key, continuous_keys_option);
  });
}

void ModelColumns::match(Index column, const std::string& key, const Communicator& ranks) {
  CategoricalColumn& known = registry_.categorical[column];
  // A column with one category is no input, until it gets a second.
  if (key.empty() || (known.categories.size() == 1 && !needs_.adds_categories)) return;
  const std::string_view option = option_of_column(column);
  agree(ranks, [&] {
    if (has_key(obs_, key)) return;
    refuse(
        "{}: obs has no column {}, which the model needs.{} Its columns are {}. Give the one that holds it "
        "to {}.",
        obs_.inputs().name(), in_quotes(key), suggestion(key, obs_.columns()),
        obs_.columns().empty() ? "none" : list_names(obs_.columns()), option);
  });
  Matched& matched = matched_.emplace_back(column, Grouping(obs_, key, option, ranks));
  const std::vector<Category>& labels = matched.groups.categories();
  const std::vector<Index> counts = count_groups(matched.groups, obs_.rows(), ranks);
  matched.codes = match_labels(labels, known.categories);
  std::vector<Category> unseen;
  for (std::size_t group = 0; group < labels.size(); ++group) {
    if (counts[group] == 0) continue;
    if (matched.codes[group] < 0) unseen.push_back(labels[group]);
    n_shared_[column] += matched.codes[group] < 0 ? 0 : 1;
  }
  std::ranges::sort(unseen);
  agree(ranks, [&] {
    const std::string subject = fmt::format("{}: column {} of obs", obs_.inputs().name(), in_quotes(key));
    if (counts.back() > 0) {
      refuse("{} is missing for {}. Fill in the missing values, or leave those cells out with --cells.",
             subject, counted(counts.back(), "cell"));
    }
    if (unseen.empty() || needs_.adds_categories) return;
    refuse("{} has {} that the model has not seen: {}. Add {} to the model with syncyte map{}.", subject,
           counted(std::ssize(unseen), "category", "categories"), list_names(to_texts(unseen)),
           unseen.size() == 1 ? "it" : "them", column == batch_column ? needs_.other_cure : "");
  });
  known.key = key;
  add_categories(known, unseen);
  matched.codes = match_labels(labels, known.categories);
  for (std::size_t group = 0; column == batch_column && group < labels.size(); ++group) {
    if (counts[group] > 0) batches_.push_back(matched.codes[group]);
  }
}

void ModelColumns::require_known_panels(const Dataset& dataset, const Communicator& ranks) const {
  const ProteinRegistry& proteins = registry_.proteins;
  const auto had_some = [&](Index batch) {
    return std::ranges::count(rows_of(proteins.measured, {batch, batch + 1}, proteins.size()), 1) > 0;
  };
  if (dataset.proteins() == nullptr || dataset.proteins()->panels().any_input_has_some()) return;
  if (!batches_.empty() && std::ranges::none_of(batches_, had_some)) return;
  agree(ranks, [&] {
    refuse(
        "{} has no proteins, and the model was trained with those of its batches. {} Cells that have none "
        "can be a new batch in syncyte map.",
        dataset.inputs().name(), point_to_proteins(dataset.inputs()));
  });
}

void ModelColumns::read_codes(const Matched& matched, Range cells, std::span<std::int32_t> codes) const {
  matched.groups.read_codes(cells, codes);
  for (std::int32_t& code : codes) code = matched.codes.at(code);
}

void ModelColumns::read(Range cells, Values& out) const {
  const Index n_columns = std::ssize(registry_.categorical);
  const Index n_continuous = std::ssize(registry_.continuous_keys);
  out.codes.assign(cells.size() * n_columns, 0);
  out.continuous.assign(cells.size() * n_continuous, 0);
  if (cells.empty()) return;
  std::vector<std::int32_t> codes(cells.size());
  for (const Matched& matched : matched_) {
    read_codes(matched, cells, codes);
    for (Index i = 0; i < cells.size(); ++i) out.codes[i * n_columns + matched.column] = codes[i];
  }
  for (Index j = 0; needs_.covariates && j < n_continuous; ++j) {
    const std::vector<float> numbers =
        read_numbers(obs_, registry_.continuous_keys[j], cells, continuous_keys_option);
    for (Index i = 0; i < cells.size(); ++i) out.continuous[i * n_continuous + j] = numbers[i];
  }
  if (needs_.size_factor)
    out.size_factors = read_numbers(obs_, registry_.size_factor_key, cells, "--size-factor-key");
}

CellColumns ModelColumns::load(const Cluster& cluster) const {
  CellColumns columns{.registry = registry_};
  columns.codes.resize(registry_.categorical.size());
  for (const Matched& matched : matched_) {
    const auto& codes = columns.codes[matched.column] =
        SharedArray<std::int32_t>(cluster, obs_.rows(), "a column of obs");
    share_pieces(obs_.rows(), cluster.node, cluster.world,
                 [&](Range cells) { read_codes(matched, cells, slice(codes.values(), cells)); });
    codes.publish();
  }
  for (const std::string& key : registry_.continuous_keys)
    columns.continuous.push_back(load_numbers(obs_, key, continuous_keys_option, true, cluster));
  if (needs_.size_factor)
    columns.size_factors = load_numbers(obs_, registry_.size_factor_key, "--size-factor-key", false, cluster);
  return columns;
}

}  // namespace syncyte
