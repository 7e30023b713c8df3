#include "model/scvi/scvi_registry.hpp"

#include <map>
#include <set>

#include "core/text.hpp"
#include "io/tables/table.hpp"
#include "model/scvi/scvi_options.hpp"

namespace syncyte {
namespace {

using pickle::Object;
using pickle::ValueReader;

// Refuses data that was set up with something which syncyte would pass over, unless that plays no part in
// the model.
void require_known_setup(const Object& registry) {
  static const std::set<std::string_view> arguments{"layer",
                                                    "batch_key",
                                                    "labels_key",
                                                    "size_factor_key",
                                                    "categorical_covariate_keys",
                                                    "continuous_covariate_keys",
                                                    "unlabeled_category",
                                                    "use_minified",
                                                    "sample_key",
                                                    "copy",
                                                    "protein_expression_obsm_key",
                                                    "protein_names_uns_key",
                                                    "rna_layer",
                                                    "protein_layer",
                                                    "modalities"};
  static const std::set<std::string_view> fields{"X",
                                                 "batch",
                                                 "labels",
                                                 "size_factor",
                                                 "extra_categorical_covs",
                                                 "extra_continuous_covs",
                                                 "ind_x",
                                                 "sample",
                                                 "latent_qzm",
                                                 "latent_qzv",
                                                 "observed_lib_size",
                                                 "minify_type",
                                                 "latent_mode",
                                                 "proteins"};
  registry["setup_args"].for_each_entry([](const Object& name, const Object& value) {
    if (!arguments.contains(name.text) && !value.is_none()) refuse_option(name.text);
  });
  registry["field_registries"].for_each_entry([](const Object& name, const Object& field) {
    if (!fields.contains(name.text) && !field["data_registry"].items.empty()) refuse_option(name.text);
  });
  const std::string_view place = registry["field_registries"]["X"]["data_registry"]["attr_name"].text;
  if (!place.empty() && place != "X" && place != "_X" && place != "layers")
    refuse("its counts were taken from {}", in_quotes(place.substr(0, 40)));
}

const Object& state_of(const Object& registry, std::string_view field) {
  return registry["field_registries"][field]["state_registry"];
}

// A data module's registry names a column that it does not use, and shows that only among its arguments.
bool is_from_data_module(const Object& registry) {
  return registry["setup_method_name"].text == "setup_datamodule";
}

// The other data modules list their batches.
bool is_from_lamindb(const Object& registry) {
  const Object& batches = state_of(registry, "batch")["categorical_mapping"];
  return is_from_data_module(registry) && (batches.is_none() || batches.kind == Object::Kind::dictionary);
}

// From a list, or from a dictionary that gives each its code.
std::vector<Category> categories_from(const Object& mapping, ValueReader& reader) {
  if (mapping.kind != Object::Kind::dictionary) return reader.values(mapping);
  std::vector<Category> categories;
  mapping.for_each_entry([&](const Object& label, const Object& code) {
    auto value = reader.scalar(label);
    if (!value || reader.text(code) != std::to_string(categories.size()))
      refuse("its categories are not numbered in turn");
    categories.push_back(std::move(*value));
  });
  return categories;
}

CategoricalColumn column_from(const Object& registry, const std::string& name, ValueReader& reader) {
  const Object& state = state_of(registry, name);
  CategoricalColumn column{reader.text(state["original_key"]),
                           categories_from(state["categorical_mapping"], reader)};
  if ((is_from_data_module(registry) || registry["model_name"].text == "SOLO") && column.categories.empty())
    return {};
  const bool is_unused = is_from_data_module(registry) && registry["setup_args"][name + "_key"].is_none();
  if (is_unused || column.key == "_scvi_" + name) column.key.clear();
  return column;
}

// In the order of their keys. That of the mappings is the alphabet's if the set-up has been in an h5ad file.
std::vector<CategoricalColumn> covariates_from(const Object& registry, ValueReader& reader) {
  const Object& state = state_of(registry, "extra_categorical_covs");
  const Object& mappings = state[state["mappings"].is_none() ? "mapping" : "mappings"];
  std::vector<std::string> keys = reader.texts(state["field_keys"]);
  if (keys.empty())
    mappings.for_each_entry([&](const Object& key, const Object&) { keys.push_back(reader.text(key)); });
  if (!keys.empty() && is_from_lamindb(registry))
    refuse("LaminDB's data module did not save the categories of its covariate {}", in_quotes(keys[0]));
  std::map<std::string, const Object*> by_key;
  mappings.for_each_entry(
      [&](const Object& key, const Object& labels) { by_key[reader.text(key)] = &labels; });
  std::vector<CategoricalColumn> columns;
  for (const std::string& key : keys) {
    if (!by_key.contains(key)) refuse("its column {} has no categories", in_quotes(key));
    columns.push_back({key, categories_from(*by_key[key], reader)});
  }
  return columns;
}

// The mask has a key for each batch that had cells, and is absent if they all had every protein.
ProteinRegistry proteins_from(const Object& registry, Index n_batches, ValueReader& reader) {
  const Object& arguments = registry["setup_args"];
  const Object& state = state_of(registry, "proteins");
  ProteinRegistry proteins{{.obsm_key = reader.text(arguments["protein_expression_obsm_key"]),
                            .names_key = reader.text(arguments["protein_names_uns_key"]),
                            .modality = reader.text(arguments["modalities"]["protein_layer"]),
                            .layer = reader.text(arguments["protein_layer"])},
                           reader.texts(state["column_names"])};
  if (n_batches * proteins.size() > Index{1} << 28) refuse("it has too many batches and proteins");
  proteins.measured.assign(n_batches * proteins.size(), 1);
  state["protein_batch_mask"].for_each_entry([&](const Object& key, const Object& mask) {
    const double batch = parse_number(reader.text(key)).value_or(-1);
    const std::vector<Category> marks = reader.values(mask);
    if (!(batch >= 0 && batch < static_cast<double>(n_batches)) || std::ssize(marks) != proteins.size())
      refuse("its mask of proteins does not suit its batches");
    std::ranges::transform(marks, proteins.measured.begin() + static_cast<Index>(batch) * proteins.size(),
                           [](const Category& mark) { return mark == Category(true) ? 1 : 0; });
  });
  return proteins;
}

}  // namespace

Registry registry_from(const Object& stored, const Object& var_names, ValueReader& reader) {
  require_known_setup(stored);
  const Object& fields = stored["field_registries"];
  const Object& arguments = stored["setup_args"];
  const Object& counts = fields["X"]["data_registry"];
  Registry registry{
      .layer = reader.text(counts["attr_name"].text == "layers" ? counts["attr_key"] : arguments["layer"]),
      .n_cells = fields["X"]["summary_stats"]["n_cells"].integer,
      // A MuData's names are those of all its modalities.
      .genes =
          reader.texts(arguments["modalities"].is_none() ? var_names : state_of(stored, "X")["column_names"]),
      .categorical = {column_from(stored, "batch", reader), column_from(stored, "labels", reader)},
      .continuous_keys = reader.texts(state_of(stored, "extra_continuous_covs")["columns"]),
      .size_factor_key = reader.text(fields["size_factor"]["data_registry"]["attr_key"])};
  // Given no layer, setup_annbatch reads a file's raw.X if it has one.
  registry.use_raw = is_from_data_module(stored) && !is_from_lamindb(stored) && registry.layer.empty();
  std::ranges::move(covariates_from(stored, reader), std::back_inserter(registry.categorical));
  registry.proteins =
      proteins_from(stored, std::ssize(registry.categorical[batch_column].categories), reader);
  return registry;
}

void place_unlabeled_category(const Object& stored, ValueReader& reader, Model& model) {
  std::vector<Category>& labels = model.registry.categorical[label_column].categories;
  const Object& argument = stored["setup_args"]["unlabeled_category"];
  // A data module may have none. This is their default.
  const Category unlabeled =
      reader.scalar(argument.is_none() ? state_of(stored, "labels")["unlabeled_category"] : argument)
          .value_or("Unknown");
  const Index n_labels = std::ssize(labels);
  const Index n_classes = model.options.n_classes;
  Index code =
      std::ranges::find(labels, to_text(unlabeled), [](const Category& label) { return to_text(label); }) -
      labels.begin();
  if (n_classes == n_labels - 1) {
    if (code < n_classes) std::swap(labels[code], labels.back());
    code = n_classes;
  } else if (code == n_labels && n_classes == n_labels) {
    // Before 0.15 it was listed only if a cell had it.
    labels.push_back(unlabeled);
    if (labels[0].index() != unlabeled.index()) {
      for (Category& label : labels) label = to_text(label);
    }
  }
  model.unlabeled_code = std::min(code, std::ssize(labels) - 1);
}

}  // namespace syncyte
