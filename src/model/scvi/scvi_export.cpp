// model.pt: what torch.save would write for scvi-tools' dictionary of a model.
#include "io/bytes/zip_writer.hpp"
#include "model/model.hpp"
#include "model/pickle/pickle_writer.hpp"
#include "network/description.hpp"

namespace syncyte {
namespace {

using namespace pickle;

template <class T>
Value to_python(const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return boolean(value);
  } else if constexpr (std::is_same_v<T, Index>) {
    return integer(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return real(value);
  } else if constexpr (std::is_same_v<T, VarActivation>) {
    return value == VarActivation::exp ? none() : global("torch.nn.functional", "softplus");
  } else if constexpr (NamedEnum<T>) {
    return text(name_of(value));
  } else if constexpr (std::is_same_v<T, Category>) {
    return std::visit([](const auto& held) { return to_python(held); }, value);
  } else {
    return text(value);
  }
}

template <class T>
std::vector<Value> each_to_python(const std::vector<T>& values) {
  std::vector<Value> items(values.size());
  std::ranges::transform(values, items.begin(), to_python<T>);
  return items;
}

Value key_or_none(const std::string& key) {
  return key.empty() ? none() : text(key);
}
Value keys_or_none(const std::vector<std::string>& keys) {
  return keys.empty() ? none() : list(each_to_python(keys));
}

// The state dictionary, and the storages that it refers to.
class StateWriter {
 public:
  template <class T>
  void add(const std::string& name, const std::vector<Index>& shape, std::span<const T> values) {
    std::vector<Index> strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
    const std::string key = std::to_string(storages_.size());
    storages_.push_back({"model/data/" + key, bytes_of(values)});
    const Value storage = persistent(
        tuple({text("storage"), global("torch", std::is_same_v<T, float> ? "FloatStorage" : "LongStorage"),
               text(key), text("cpu"), integer(std::ssize(values))}));
    items_.emplace_back(
        name, call(global("torch._utils", "_rebuild_tensor_v2"),
                   {storage, integer(0), tuple(each_to_python(shape)), tuple(each_to_python(strides)),
                    boolean(false), call(global("collections", "OrderedDict"), {})}));
  }

  void add(const std::vector<Tensor>& tensors) {
    // Batch norm's step counter must be there, but is unused when the momentum is fixed.
    static constexpr Index no_steps = 0;
    constexpr std::string_view last_of_norm = "running_var";
    for (const Tensor& tensor : tensors) {
      add<float>(tensor.name, tensor.shape, tensor.values);
      if (!tensor.name.ends_with(last_of_norm)) continue;
      add<Index>(tensor.name.substr(0, tensor.name.size() - last_of_norm.size()) + "num_batches_tracked", {},
                 {&no_steps, 1});
    }
  }

  const Items& items() const { return items_; }
  const std::vector<ZipEntry>& storages() const { return storages_; }

 private:
  Items items_;
  std::vector<ZipEntry> storages_;
};

Value init_params(const ModelOptions& options) {
  const Description& model = description_of(options);
  Items named_arguments;
  Items others;
  // scvi-tools refuses an argument that it does not know, so those that came after 0.15 are there only if
  // used.
  for_each_option(options, [&](const char* name, const auto& value) {
    if (name == std::string_view("batch_representation") &&
        options.batch_representation == BatchRepresentation::one_hot)
      return;
    if (!model.has_option(name)) return;
    (std::ranges::count(model.arguments, name) > 0 ? named_arguments : others)
        .emplace_back(model.scvi_name(name), to_python(value));
  });
  if (options.n_classes > 0 && options.linear_classifier)
    named_arguments.emplace_back("linear_classifier", boolean(true));
  Items classifier;
  options.classifier.for_each(
      [&](const char* name, const auto& value) { classifier.emplace_back(name, to_python(value)); });
  if (!classifier.empty()) others.emplace_back("classifier_parameters", dictionary(classifier));
  return dictionary({{"non_kwargs", dictionary(named_arguments)},
                     {"kwargs", dictionary({{std::string(model.keyword_group), dictionary(others)}})}});
}

// An empty `attribute` is a field that the model does not use.
Value field(std::string_view attribute, const Value& key, const Items& state, const Items& summary) {
  const auto if_used = [&](const Items& items) { return dictionary(attribute.empty() ? Items{} : items); };
  return dictionary({{"data_registry", if_used({{"attr_name", text(attribute)}, {"attr_key", key}})},
                     {"state_registry", if_used(state)},
                     {"summary_stats", if_used(summary)}});
}

Value categorical_field(const std::string& name, const CategoricalColumn& column, Items state = {}) {
  const std::string own_key = "_scvi_" + name;
  state.emplace_back("categorical_mapping", list(each_to_python(column.categories)));
  state.emplace_back("original_key", text(column.key.empty() ? own_key : column.key));
  return field("obs", text(own_key), state, {{"n_" + name, integer(std::ssize(column.categories))}});
}

const std::vector<std::string>& input_names(const Model& model) {
  return model.options.kind == ModelKind::solo ? model.registry.continuous_keys : model.registry.genes;
}

void erase_items(Items& items, std::initializer_list<std::string_view> names) {
  std::erase_if(items, [&](const auto& item) { return std::ranges::count(names, item.first) > 0; });
}

// scvi-tools gets an AnnData, wherever the proteins came from. It sets up no labels.
void add_proteins(const ProteinRegistry& proteins, Items& fields, Items& setup_arguments) {
  const Value key = text(proteins.place.obsm_key.empty() ? "protein_expression" : proteins.place.obsm_key);
  Items masks;
  for (Index batch = 0; batch * proteins.size() < std::ssize(proteins.measured); ++batch) {
    std::vector<Value> marks(proteins.size());
    for (Index p = 0; p < proteins.size(); ++p) marks[p] = boolean(proteins.is_measured(batch, p));
    masks.emplace_back(std::to_string(batch), list(marks));
  }
  Items state{{"column_names", list(each_to_python(proteins.names))}};
  if (std::ranges::count(proteins.measured, 0) > 0)
    state.emplace_back("protein_batch_mask", dictionary(masks));
  erase_items(fields, {"labels"});
  erase_items(setup_arguments, {"labels_key"});
  fields.insert(fields.end(),
                {{"labels", categorical_field("labels", {})},
                 {"proteins", field("obsm", key, state, {{"n_proteins", integer(proteins.size())}})}});
  setup_arguments.insert(setup_arguments.end(),
                         {{"protein_expression_obsm_key", key},
                          {"protein_names_uns_key", key_or_none(proteins.place.names_key)}});
}

Value data_registry(const Model& model) {
  const Registry& registry = model.registry;
  Items unlabeled;
  if (model.is_scanvi())
    unlabeled.emplace_back("unlabeled_category",
                           to_python(registry.categorical[label_column].categories[model.unlabeled_code]));
  std::vector<std::string> covariate_keys;
  std::vector<Index> sizes;
  Items mappings;
  for (const CategoricalColumn& column : std::span(registry.categorical).subspan(first_covariate_column)) {
    covariate_keys.push_back(column.key);
    sizes.push_back(std::ssize(column.categories));
    mappings.emplace_back(column.key, list(each_to_python(column.categories)));
  }
  const Value n_cells = integer(registry.n_cells);
  const Value n_genes = integer(std::ssize(input_names(model)));
  Items fields{{"X", field(registry.layer.empty() ? "X" : "layers", key_or_none(registry.layer),
                           {{"n_obs", n_cells},
                            {"n_vars", n_genes},
                            {"column_names", list(each_to_python(input_names(model)))}},
                           {{"n_vars", n_genes}, {"n_cells", n_cells}})},
               {"batch", categorical_field("batch", registry.categorical[batch_column])},
               {"labels", categorical_field("labels", registry.categorical[label_column], unlabeled)},
               {"size_factor",
                field(registry.size_factor_key.empty() ? "" : "obs", text(registry.size_factor_key), {}, {})},
               {"extra_categorical_covs",
                field(covariate_keys.empty() ? "" : "obsm", text("_scvi_extra_categorical_covs"),
                      {{"mappings", dictionary(mappings)},
                       {"field_keys", keys_or_none(covariate_keys)},
                       {"n_cats_per_key", list(each_to_python(sizes))}},
                      {{"n_extra_categorical_covs", integer(std::ssize(sizes))}})},
               {"extra_continuous_covs",
                field(registry.continuous_keys.empty() ? "" : "obsm", text("_scvi_extra_continuous_covs"),
                      {{"columns", keys_or_none(registry.continuous_keys)}},
                      {{"n_extra_continuous_covs", integer(std::ssize(registry.continuous_keys))}})}};
  Items setup_arguments{{"layer", key_or_none(registry.layer)},
                        {"batch_key", key_or_none(registry.categorical[batch_column].key)},
                        {"labels_key", key_or_none(registry.categorical[label_column].key)},
                        {"size_factor_key", key_or_none(registry.size_factor_key)},
                        {"categorical_covariate_keys", keys_or_none(covariate_keys)},
                        {"continuous_covariate_keys", keys_or_none(registry.continuous_keys)}};
  const bool is_solo = model.options.kind == ModelKind::solo;
  if (is_solo || !description_of(model.options).takes_covariates) {
    erase_items(fields, {"size_factor", "extra_categorical_covs", "extra_continuous_covs"});
    erase_items(setup_arguments,
                {"size_factor_key", "categorical_covariate_keys", "continuous_covariate_keys"});
  }
  if (is_solo) {
    erase_items(fields, {"batch"});
    erase_items(setup_arguments, {"batch_key"});
  }
  if (registry.proteins.size() > 0) add_proteins(registry.proteins, fields, setup_arguments);
  setup_arguments.insert(setup_arguments.end(), unlabeled.begin(), unlabeled.end());
  return dictionary({{"scvi_version", text("1.4.2")},
                     {"model_name", text(description_of(model.options).scvi_class)},
                     {"setup_method_name", text("setup_anndata")},
                     {"setup_args", dictionary(setup_arguments)},
                     {"field_registries", dictionary(fields)}});
}

// What scvi-tools has no place for. It keeps any attribute whose name ends with an underscore.
Value own_record(const Model& model) {
  Items sources;
  for (const auto& [name, digest] : model.registry.sources) sources.emplace_back(name, text(digest));
  Items record{{"model_identity", text(model_identity(model))},
               {"data_identity", text(model.data_identity)},
               {"use_raw", boolean(model.registry.use_raw)},
               {"sources", dictionary(sources)}};
  Items place;
  ProteinPlace::fields(model.registry.proteins.place, [&](const char* name, const std::string& value) {
    place.emplace_back(name, text(value));
  });
  if (model.registry.proteins.size() > 0) record.emplace_back("proteins", dictionary(place));
  return dictionary(record);
}

// scvi-tools loads strictly, so the layers that this model never uses must be there too. They keep the values
// that they had in the model that it came from.
std::vector<Tensor> unused_layers(const Model& model) {
  std::vector<Tensor> tensors = unused_tensors(model.layout(), model.seed);
  for (Tensor& tensor : tensors) {
    const auto old = std::ranges::find(model.unused, tensor.name, &Tensor::name);
    if (old == model.unused.end() || old->shape[0] != tensor.shape[0]) continue;
    const Index width = std::ssize(tensor.values) / tensor.shape[0];
    const Index old_width = std::ssize(old->values) / tensor.shape[0];
    for (Index row = 0; row < tensor.shape[0]; ++row)
      std::copy_n(old->values.begin() + row * old_width, std::min(width, old_width),
                  &tensor.values[row * width]);
  }
  return tensors;
}

}  // namespace

void export_to_scvi(const Model& model, const std::filesystem::path& path) {
  const std::vector<Tensor> unused = unused_layers(model);
  const Index n_classes = model.options.n_classes;
  const std::vector<float> class_prior(n_classes, 1 / static_cast<float>(n_classes));
  StateWriter state;
  state.add(model.tensors);
  state.add(unused);
  if (model.is_scanvi()) state.add<float>("y_prior", {1, n_classes}, class_prior);
  if (const LibraryPrior& prior = model.library_prior; !prior.log_means.empty()) {
    state.add<float>("library_log_means", {1, std::ssize(prior.log_means)}, prior.log_means);
    state.add<float>("library_log_vars", {1, std::ssize(prior.log_variances)}, prior.log_variances);
  }

  const Value attributes = dictionary({{"is_trained_", boolean(true)},
                                       {"init_params_", init_params(model.options)},
                                       {"registry_", data_registry(model)},
                                       {"syncyte_", own_record(model)}});
  const Bytes pickled = dump(dictionary({{"model_state_dict", dictionary(state.items())},
                                         {"var_names", list(each_to_python(input_names(model)))},
                                         {"attr_dict", attributes}}));
  const auto literal = [](std::string_view contents) { return bytes_of(std::span(contents)); };
  std::vector<ZipEntry> entries{
      {"model/data.pkl", pickled}, {"model/byteorder", literal("little")}, {"model/version", literal("3\n")}};
  entries.insert(entries.end(), state.storages().begin(), state.storages().end());
  write_zip(path, entries);
}

}  // namespace syncyte
