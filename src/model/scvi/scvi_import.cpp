// The other half of scvi_export.cpp, for the files that any scvi-tools since 0.15 has saved or converted.
#include "model/scvi/scvi_import.hpp"

#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "model/model_check.hpp"
#include "model/pickle/torch_file.hpp"
#include "model/scvi/scvi_options.hpp"
#include "model/scvi/scvi_registry.hpp"
#include "network/description.hpp"

namespace syncyte {
namespace {

using pickle::Object;
using pickle::ValueReader;

// Far more than 64 layers in each of six stacks have.
constexpr std::size_t max_state_entries = 5'000;

// What export_to_scvi adds. A model that scvi-tools has since trained further keeps it, out of date.
void read_own_record(const Object& record, ValueReader& reader, Model& model) {
  if (record.is_none()) return;
  model.registry.use_raw = record["use_raw"].integer == 1 && model.registry.layer.empty();
  if (!record["proteins"].is_none())
    ProteinPlace::fields(model.registry.proteins.place, [&](const char* name, std::string& text) {
      text = reader.text(record["proteins"][name]);
    });
  record["sources"].for_each_entry([&](const Object& name, const Object& digest) {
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

// scvi-tools loads strictly too. Any other tensor is of a part that would be left out of the mathematics.
void require_known_tensors(const Model& model) {
  const Description::Names& idle = description_of(model.options).idle_tensors;
  for (const Tensor& tensor : model.unused) {
    if (std::ranges::none_of(idle, [&](std::string_view start) { return tensor.name.starts_with(start); }))
      refuse("its options have no place for its tensor {}", in_quotes(tensor.name.substr(0, 80)));
  }
}

// The oldest files do not name their class. They are of scVI, or of scANVI, which shows in its tensors.
const Description& description_of_class(std::string_view name) {
  if (name.empty()) return description_of({});
  const auto found = std::ranges::find(descriptions(), name, &Description::scvi_class);
  if (found == descriptions().end()) refuse("it is a {} model", in_quotes(name.substr(0, 40)));
  return *found;
}

}  // namespace

Model model_from_pickle(ByteView pickled, const pickle::StorageReader& storage, Index file_bytes) {
  const pickle::Document document(pickled);
  const Object& attributes = document.root()["attr_dict"];
  const Object& registry = attributes["registry_"];
  if (registry["field_registries"].is_none()) refuse("it is not a model saved by scvi-tools 0.15 or later");
  const Description& description = description_of_class(registry["model_name"].text);
  if (const Object& trained = attributes["is_trained_"]; !trained.is_none() && trained.integer == 0)
    refuse("it was saved before it was trained");

  // A name of two bytes in the pickle takes some forty in memory.
  ValueReader reader(64 * std::ssize(pickled) + 4 * file_bytes, storage);
  Model model{.options = options_from(attributes["init_params_"], description, reader),
              .registry = registry_from(registry, document.root()["var_names"], reader)};
  // To scvi-tools a classifier's features are its genes.
  if (model.options.kind == ModelKind::solo) std::swap(model.registry.genes, model.registry.continuous_keys);
  if (model.options.totalvi.override_missing_proteins) std::ranges::fill(model.registry.proteins.measured, 1);
  read_state(document.root()["model_state_dict"], reader, model);
  if (model.is_scanvi()) place_unlabeled_category(registry, reader, model);
  settle(model);
  require_known_tensors(model);
  read_own_record(attributes["syncyte_"], reader, model);
  return model;
}

Model import_from_scvi(const std::filesystem::path& path) {
  require_readable_file(path);
  try {
    if (const auto file = TorchFile::open(path))
      return model_from_pickle(file->pickled, file->storage, file->file_bytes);
  } catch (const InputError& error) {
    std::vector<std::string> classes;
    for (const Description& model : descriptions()) classes.emplace_back(model.scvi_class);
    refuse(
        "{} cannot be used as a model: {}. Give a run's folder, or a whole model of one of these classes: "
        "{}.",
        printable(path.string()), error.what(), list_names(classes));
  }
  refuse(
      "{} is not a model, or is cut short. Give a run's folder, or one saved by scvi-tools, before the data.",
      printable(path.string()));
}

}  // namespace syncyte
