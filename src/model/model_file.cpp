#include "core/text.hpp"
#include "core/version.hpp"
#include "io/bytes/files.hpp"
#include "io/bytes/seal.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "model/model.hpp"
#include "model/model_check.hpp"

namespace syncyte {
namespace {

constexpr const char* format_name = "syncyte-model";

template <class T>
void write_option(const Hdf5Node& group, const std::string& name, const T& value) {
  if constexpr (NamedEnum<T>) {
    group.set_text(name, std::string(name_of(value)));
  } else if constexpr (std::is_same_v<T, bool>) {
    group.set_flag(name, value);
  } else {
    group.set_number(name, value);
  }
}

template <class T>
T read_option(const Hdf5Node& group, const std::string& name) {
  if constexpr (NamedEnum<T>) {
    if (const auto value = from_name<T>(group.text_attribute(name))) return *value;
  } else {
    const auto values =
        group.numbers_attribute<std::conditional_t<std::is_same_v<T, double>, double, Index>>(name);
    if (values.size() == 1) return static_cast<T>(values[0]);
  }
  refuse("{} is damaged: it has no valid {}. Copy it again.", group.file_name(), name);
}

template <class Stored, class Held>
std::vector<Stored> unwrap(const std::vector<Category>& categories) {
  std::vector<Stored> values(categories.size());
  std::ranges::transform(categories, values.begin(),
                         [](const Category& category) { return Stored(std::get<Held>(category)); });
  return values;
}

void write_column(const Hdf5Node& parent, const std::string& name, const CategoricalColumn& column) {
  const std::vector<Category>& categories = column.categories;
  const std::vector<Index> shape{std::ssize(categories)};
  const bool is_boolean = std::holds_alternative<bool>(categories[0]);
  const Hdf5Node array = [&] {
    if (is_boolean) return parent.add_array<Index>(name, shape, unwrap<Index, bool>(categories));
    if (std::holds_alternative<Index>(categories[0]))
      return parent.add_array<Index>(name, shape, unwrap<Index, Index>(categories));
    if (std::holds_alternative<double>(categories[0]))
      return parent.add_array<double>(name, shape, unwrap<double, double>(categories));
    return parent.add_texts(name, unwrap<std::string, std::string>(categories));
  }();
  array.set_text("key", column.key);
  array.set_flag("is_boolean", is_boolean);
}

CategoricalColumn read_column(const Hdf5Node& array) {
  CategoricalColumn column{array.text_attribute("key"), {}};
  const bool is_boolean = read_option<bool>(array, "is_boolean");
  std::vector<Category>& categories = column.categories;
  if (array.kind() == ValueKind::text) {
    std::ranges::move(array.read_texts({0, array.rows()}), std::back_inserter(categories));
  } else if (array.kind() == ValueKind::real) {
    std::ranges::copy(array.read_all<double>(), std::back_inserter(categories));
  } else {
    for (const Index value : array.read_all<Index>())
      categories.push_back(is_boolean ? Category(value == 1) : value);
  }
  return column;
}

void write_proteins(const Hdf5Node& group, const ProteinRegistry& proteins) {
  ProteinPlace::fields(proteins.place,
                       [&](const char* name, const std::string& text) { group.set_text(name, text); });
  group.add_texts("names", proteins.names);
  const std::vector<std::int8_t> measured(proteins.measured.begin(), proteins.measured.end());
  group.add_array<std::int8_t>("measured", {std::ssize(measured) / proteins.size(), proteins.size()},
                               measured);
}

ProteinRegistry read_proteins(const Hdf5Node& group) {
  const std::vector<Index> measured = group["measured"].read_all<Index>();
  ProteinRegistry proteins{.names = group["names"].read_texts({0, group["names"].rows()}),
                           .measured = {measured.begin(), measured.end()}};
  ProteinPlace::fields(proteins.place,
                       [&](const char* name, std::string& text) { text = group.text_attribute(name); });
  return proteins;
}

void write_contents(const Hdf5Node& root, const Model& model) {
  root.set_text("format", format_name);
  root.set_number("format_version", format_version_for(model.options));
  root.set_text("syncyte_version", std::string(version));
  root.set_number("seed", model.seed);
  root.set_text("model_identity", model_identity(model));
  root.set_text("data_identity", model.data_identity);

  const Hdf5Node options = root.add_group("options");
  for_each_option(model.options,
                  [&](const char* name, const auto& value) { write_option(options, name, value); });
  write_option(options, "n_classes", model.options.n_classes);
  write_option(options, "linear_classifier", model.options.linear_classifier);
  if (format_version_for(model.options) >= 3) write_option(options, "model", model.options.kind);
  model.options.classifier.for_each([&](const std::string& name, const auto& value) {
    write_option(options, "classifier_" + name, value);
  });

  const Registry& registry = model.registry;
  const Hdf5Node data = root.add_group("data");
  data.set_text("layer", registry.layer);
  data.set_flag("use_raw", registry.use_raw);
  data.set_number("n_cells", registry.n_cells);
  data.set_number("unlabeled_code", model.unlabeled_code);
  data.set_text("size_factor_key", registry.size_factor_key);
  data.set_texts("continuous_keys", registry.continuous_keys);
  data.add_texts("genes", registry.genes);
  std::vector<std::string> sources;
  for (const auto& [name, digest] : registry.sources) sources.insert(sources.end(), {name, digest});
  data.add_texts("sources", sources);
  const Hdf5Node categories = data.add_group("categories");
  for (std::size_t i = 0; i < registry.categorical.size(); ++i)
    write_column(categories, std::to_string(i), registry.categorical[i]);
  if (registry.proteins.size() > 0) write_proteins(data.add_group("proteins"), registry.proteins);
  const LibraryPrior& prior = model.library_prior;
  data.add_array<float>("library_log_means", {std::ssize(prior.log_means)}, prior.log_means);
  data.add_array<float>("library_log_vars", {std::ssize(prior.log_variances)}, prior.log_variances);

  const Hdf5Node weights = root.add_group("weights");
  for (const Tensor& tensor : model.tensors)
    weights.add_array<float>(tensor.name, tensor.shape, tensor.values);
}

}  // namespace

Index format_version_for(const ModelOptions& options) {
  return options.kind == ModelKind::scvi && options.classifier == ClassifierShape() ? 2 : 3;
}

void save_model(const Model& model, const std::filesystem::path& path) {
  Hdf5Node root = Hdf5Node::create(path, seal_bytes);
  write_contents(root, model);
  root.close();
  seal(path);
}

Model load_model(const std::filesystem::path& path) {
  require_readable_file(path);
  const std::string name = printable(path.string());
  const auto refuse_damage = [&] {
    refuse(
        "{} is damaged, or was edited after it was written: it does not match its checksum. Copy it again.",
        name);
  };
  const Seal state = check_seal(path);
  if (state == Seal::broken) refuse_damage();
  if (!Hdf5Node::is_hdf5(path) || Hdf5Node::open(path).text_attribute("format") != format_name) {
    refuse("{} is not a syncyte model. Give a run's folder, or one saved by scvi-tools, before the data.",
           name);
  }
  const Hdf5Node root = Hdf5Node::open(path);
  const auto found = read_option<Index>(root, "format_version");
  if (found > model_format_version) {
    refuse(
        "{} is a model of format version {}, and this syncyte reads up to version {}. Use a newer syncyte.",
        name, found, model_format_version);
  }

  if (found >= 2 && state == Seal::absent) refuse_damage();

  Model model{.seed = read_option<Index>(root, "seed")};
  const Hdf5Node options = root["options"];
  if (found >= 3) model.options.kind = read_option<ModelKind>(options, "model");
  for_each_option(model.options, [&]<class T>(const char* option, T& value) {
    // The first files lack this option, and were trained with its default.
    if (std::is_same_v<T, VarActivation> && !options.has_attribute(option)) return;
    value = read_option<T>(options, option);
  });

  ClassifierShape::fields(model.options.classifier,
                          [&]<class T>(const std::string& part, std::optional<T>& value) {
                            if (options.has_attribute("classifier_" + part))
                              value = read_option<T>(options, "classifier_" + part);
                          });

  const Hdf5Node data = root["data"];
  if (found >= 2) {
    model.options.n_classes = read_option<Index>(options, "n_classes");
    model.options.linear_classifier = read_option<bool>(options, "linear_classifier");
    model.unlabeled_code = read_option<Index>(data, "unlabeled_code");
  }
  model.registry = {.layer = data.text_attribute("layer"),
                    .n_cells = read_option<Index>(data, "n_cells"),
                    .genes = data["genes"].read_texts({0, data["genes"].rows()}),
                    .categorical = {},
                    .continuous_keys = data.texts_attribute("continuous_keys"),
                    .size_factor_key = data.text_attribute("size_factor_key")};
  // Files of the first release lack these.
  model.data_identity = root.text_attribute("data_identity");
  model.registry.use_raw = data.has_attribute("use_raw") && read_option<bool>(data, "use_raw");
  const auto sources = data.has("sources") ? data["sources"].read_texts({0, data["sources"].rows()})
                                           : std::vector<std::string>();
  for (std::size_t i = 0; i + 1 < sources.size(); i += 2) model.registry.sources[sources[i]] = sources[i + 1];
  const Hdf5Node categories = data["categories"];
  const Index n_columns = std::max(first_covariate_column, std::ssize(categories.children()));
  for (Index i = 0; i < n_columns; ++i)
    model.registry.categorical.push_back(read_column(categories[std::to_string(i)]));
  if (data.has("proteins")) model.registry.proteins = read_proteins(data["proteins"]);
  model.library_prior = {data["library_log_means"].read_all<float>(),
                         data["library_log_vars"].read_all<float>()};

  const Hdf5Node weights = root["weights"];
  for (const std::string& tensor : weights.children()) {
    model.tensors.push_back({tensor, weights[tensor].shape(), weights[tensor].read_all<float>()});
  }
  try {
    settle(model);
  } catch (const InputError& error) {
    refuse("{} is damaged: {}. Copy it again.", name, error.what());
  }
  return model;
}

}  // namespace syncyte
