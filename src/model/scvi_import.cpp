// The other half of scvi_export.cpp, for the files of every scvi-tools since 0.15.
#include "scvi_import.hpp"

#include <set>

#include "model_check.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/io/files.hpp"
#include "syncyte/io/table.hpp"
#include "syncyte/io/zip_reader.hpp"

namespace syncyte {
namespace {

using pickle::Object;
using pickle::ValueReader;

// Far more than 64 layers in each of six stacks have.
constexpr std::size_t max_state_entries = 5'000;

// A function, or a module made from a class, such as torch.nn.Softplus(); torch.exp is fetched by getattr.
VarActivation activation_from(const Object& function) {
  const Object& named = function.is_call_of("getattr") ? function.argument(1) : function;
  const std::string name =
      lower_case((named.callee != nullptr ? named.callee->text : named.text).substr(0, 20));
  const Object& beta = (function.state != nullptr ? *function.state : function)["beta"];
  if (function.is_none() || name == "exp") return VarActivation::exp;
  if (name == "softplus" && (beta.is_none() || beta.real == 1 || beta.integer == 1))
    return VarActivation::softplus;
  refuse("its var_activation is neither exp nor softplus");
}

template <class T>
void set_from_python(std::string_view name, const Object& object, ValueReader& reader, T& option) {
  if constexpr (std::is_same_v<T, VarActivation>) {
    option = activation_from(object);
  } else {
    const std::string text = reader.text(object);
    if constexpr (NamedEnum<T>) {
      if (const auto value = from_name<T>(text)) return void(option = *value);
    } else if constexpr (std::is_same_v<T, bool>) {
      if (text == "True" || text == "False" || text == "1" || text == "0")
        return void(option = text == "True" || text == "1");
    } else {
      if (const auto value = parse_number(text); value && std::abs(*value) < 1e9)
        return void(option = static_cast<T>(*value));
    }
    refuse("it was made with {}={}, which syncyte does not have", name, in_quotes(text.substr(0, 40)));
  }
}

// Whether an argument that syncyte lacks leaves the mathematics as it is.
bool is_harmless(std::string_view name, const Object& value) {
  static const std::set<std::string_view> always{"adata",
                                                 "registry",
                                                 "datamodule",
                                                 "unlabeled_category",
                                                 "pretrained_model",
                                                 "use_cuda",
                                                 "use_gpu",
                                                 "extra_payload_autotune",
                                                 "library_log_means",
                                                 "library_log_vars"};
  if (name == "log_variational") return value.integer == 1;
  if (name == "use_labels_groups") return value.integer == 0;
  return always.contains(name) || value.is_none() ||
         (value.kind == Object::Kind::dictionary && value.items.empty());
}

// Calls visit(name, value) for each entry of a dictionary.
template <class Visit>
void for_each_entry(const Object& dictionary, const Visit& visit) {
  for (std::size_t i = 0; i + 1 < dictionary.items.size(); i += 2)
    visit(dictionary.item(i), dictionary.item(i + 1));
}

[[noreturn]] void refuse_option(std::string_view name) {
  refuse("it was made with {}, which syncyte does not have", in_quotes(name.substr(0, 40)));
}

// The arguments are in groups, or in the oldest models at the top. A pickle may nest them without end.
ModelOptions options_from(const Object& init_params, ValueReader& reader) {
  constexpr std::size_t most_groups = 16;
  ModelOptions options;
  std::vector<const Object*> groups{&init_params};
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for_each_entry(*groups[i], [&](const Object& key, const Object& value) {
      const std::string_view name = key.text;
      if (name == "kwargs" || name == "non_kwargs" || name == "model_kwargs") {
        if (groups.size() == most_groups) refuse("its arguments are nested too deep");
        return groups.push_back(&value);
      }
      bool is_known = false;
      const auto offer = [&](std::string_view known, auto& option) {
        if (name == known) set_from_python(name, value, reader, option);
        is_known = is_known || name == known;
      };
      ModelOptions::fields(options, offer);
      offer("linear_classifier", options.linear_classifier);
      if (!is_known && !is_harmless(name, value)) refuse_option(name);
    });
  }
  return options;
}

// Refuses data that was set up with something which syncyte would pass over, unless that plays no part in
// SCVI or SCANVI.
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
                                                    "copy"};
  static const std::set<std::string_view> fields{
      "X",     "batch",  "labels",     "size_factor", "extra_categorical_covs", "extra_continuous_covs",
      "ind_x", "sample", "latent_qzm", "latent_qzv",  "observed_lib_size",      "minify_type"};
  for_each_entry(registry["setup_args"], [](const Object& name, const Object& value) {
    if (!arguments.contains(name.text) && !value.is_none()) refuse_option(name.text);
  });
  for_each_entry(registry["field_registries"], [](const Object& name, const Object& field) {
    if (!fields.contains(name.text) && !field["data_registry"].items.empty()) refuse_option(name.text);
  });
  const std::string_view place = registry["field_registries"]["X"]["data_registry"]["attr_name"].text;
  if (!place.empty() && place != "X" && place != "_X" && place != "layers")
    refuse("its counts were taken from {}", in_quotes(place.substr(0, 40)));
}

// A data module's registry names a column that it does not use, and shows that only among its arguments.
bool is_from_data_module(const Object& registry) {
  return registry["setup_method_name"].text == "setup_datamodule";
}

CategoricalColumn column_from(const Object& registry, const std::string& name, ValueReader& reader) {
  const Object& state = registry["field_registries"][name]["state_registry"];
  CategoricalColumn column{reader.text(state["original_key"]), reader.values(state["categorical_mapping"])};
  const bool is_unused = is_from_data_module(registry) && registry["setup_args"][name + "_key"].is_none();
  if (is_unused || column.key == "_scvi_" + name) column.key.clear();
  if (is_unused && column.categories.empty()) return {};
  return column;
}

Registry registry_from(const Object& stored, const Object& var_names, ValueReader& reader) {
  require_known_setup(stored);
  const Object& fields = stored["field_registries"];
  const Object& arguments = stored["setup_args"];
  const Object& counts = fields["X"]["data_registry"];
  Registry registry{
      .layer = reader.text(counts["attr_name"].text == "layers" ? counts["attr_key"] : arguments["layer"]),
      .n_cells = fields["X"]["summary_stats"]["n_cells"].integer,
      .genes = reader.texts(var_names),
      .categorical = {column_from(stored, "batch", reader), column_from(stored, "labels", reader)},
      .continuous_keys = reader.texts(fields["extra_continuous_covs"]["state_registry"]["columns"]),
      .size_factor_key = reader.text(fields["size_factor"]["data_registry"]["attr_key"])};
  // Given no layer, setup_annbatch reads a file's raw.X if it has one.
  registry.use_raw = is_from_data_module(stored) && registry.layer.empty();
  const Object& covariates = fields["extra_categorical_covs"]["state_registry"];
  for_each_entry(covariates[covariates["mappings"].is_none() ? "mapping" : "mappings"],
                 [&](const Object& key, const Object& labels) {
                   registry.categorical.push_back({reader.text(key), reader.values(labels)});
                 });
  return registry;
}

// What export_to_scvi adds. A model that scvi-tools has since trained further keeps it, out of date.
void read_own_record(const Object& record, ValueReader& reader, Model& model) {
  if (record.is_none()) return;
  model.registry.use_raw = record["use_raw"].integer == 1 && model.registry.layer.empty();
  for_each_entry(record["sources"], [&](const Object& name, const Object& digest) {
    model.registry.sources[reader.text(name)] = reader.text(digest);
  });
  if (record["model_identity"].text == model_identity(model))
    model.data_identity = reader.text(record["data_identity"]);
}

void read_state(const Object& state, ValueReader& reader, Model& model) {
  if (state.items.size() > 2 * max_state_entries) refuse("it has over {} tensors", max_state_entries);
  for (std::size_t i = 0; i + 1 < state.items.size(); i += 2) {
    auto tensor = reader.tensor(state.item(i + 1));
    if (!tensor) continue;
    tensor->name = reader.text(state.item(i));
    const std::vector<float>& values = tensor->values;
    if (tensor->name == "library_log_means") model.library_prior.log_means = values;
    if (tensor->name == "library_log_vars") model.library_prior.log_variances = values;
    if (tensor->name == "y_prior") model.options.n_classes = std::ssize(values);
    model.tensors.push_back(std::move(*tensor));
  }
}

}  // namespace

Model model_from_pickle(ByteView pickled, const pickle::StorageReader& storage, Index file_bytes) {
  const pickle::Document document(pickled);
  const Object& attributes = document.root()["attr_dict"];
  const Object& registry = attributes["registry_"];
  if (registry["field_registries"].is_none()) refuse("it is not a model saved by scvi-tools 0.15 or later");
  const std::string_view kind = registry["model_name"].text;
  if (!kind.empty() && kind != "SCVI" && kind != "SCANVI")
    refuse("it is a {} model", in_quotes(kind.substr(0, 40)));
  if (const Object& trained = attributes["is_trained_"]; !trained.is_none() && trained.integer == 0)
    refuse("it was saved before it was trained");

  // A name of two bytes in the pickle takes some forty in memory.
  ValueReader reader(64 * std::ssize(pickled) + 4 * file_bytes, storage);
  Model model{.options = options_from(attributes["init_params_"], reader),
              .registry = registry_from(registry, document.root()["var_names"], reader)};
  read_state(document.root()["model_state_dict"], reader, model);
  if (model.is_scanvi()) {
    const std::string unlabeled =
        reader.text(registry["field_registries"]["labels"]["state_registry"]["unlabeled_category"]);
    const std::vector<Category>& labels = model.registry.categorical[label_column].categories;
    const auto found =
        std::ranges::find(labels, unlabeled, [](const Category& label) { return to_text(label); });
    model.unlabeled_code = std::min(found - labels.begin(), std::ssize(labels) - 1);
  }
  settle(model);
  read_own_record(attributes["syncyte_"], reader, model);
  return model;
}

Model import_from_scvi(const std::filesystem::path& path) {
  require_readable_file(path);
  const auto archive = ZipReader::open(path);
  const std::vector<std::string> names = archive ? archive->names() : std::vector<std::string>();
  const auto main =
      std::ranges::find_if(names, [](const std::string& name) { return name.ends_with("/data.pkl"); });
  if (!archive || main == names.end()) {
    refuse(
        "{} is not a model, or is cut short. Give a run's folder, or one saved by scvi-tools, before the "
        "data.",
        printable(path.string()));
  }
  // PyTorch does not compress, and weights hardly would.
  const auto file_bytes = static_cast<Index>(std::filesystem::file_size(path));
  const std::string folder = main->substr(0, main->rfind('/') + 1);
  const auto entry = [&](const std::string& name) {
    auto bytes = archive->read(folder + name, 4 * file_bytes);
    if (!bytes) refuse("its entry {} is missing or damaged", in_quotes(name.substr(0, 40)));
    return std::move(*bytes);
  };
  try {
    if (const auto order = archive->read(folder + "byteorder", 8); order && order->size() == 3)
      refuse("it was saved on a big-endian machine");
    return model_from_pickle(
        entry("data.pkl"), [&](std::string_view key) { return entry(fmt::format("data/{}", key)); },
        file_bytes);
  } catch (const InputError& error) {
    refuse("{} cannot be used as a model: {}. Give a whole SCVI or SCANVI model, or a run's folder.",
           printable(path.string()), error.what());
  }
}

}  // namespace syncyte
