#include "model/model.hpp"

#include <cmath>

#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/bytes/seal.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "model/model_check.hpp"
#include "network/description.hpp"

namespace syncyte {
namespace {

// Where scvi-tools kept the weights before 0.15.
constexpr std::string_view legacy_weights = "model_params.pt";

// scvi-tools puts the `prefix` of a save in front of each file's name. Hidden files are a copier's.
std::vector<std::string> names_ending_with(const std::filesystem::path& folder, std::string_view ending) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (std::string name = entry.path().filename(); name.ends_with(ending) && !name.starts_with('.'))
      names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

[[noreturn]] void refuse_unconverted(const std::filesystem::path& weights) {
  const std::string folder = weights.has_parent_path() ? weights.parent_path().string() : ".";
  std::string prefix = weights.filename();
  prefix.resize(prefix.size() - legacy_weights.size());
  refuse(
      "{} was saved by scvi-tools before 0.15. Convert it with scvi.model.SCVI.convert_legacy_save({}, "
      "\"converted\"{}), or with SCANVI's for a scANVI model, and give the new folder.",
      printable(folder), in_quotes(folder), prefix.empty() ? "" : ", prefix=" + in_quotes(prefix));
}

}  // namespace

FlatModel::FlatModel(const Model& model)
    : layout(model.layout()), weights(layout.n_weights), statistics(layout.n_statistics) {
  from_tensors(layout, model.tensors, weights, statistics);
}

void settle(Model& model) {
  const Description& description = description_of(model.options);
  try {
    check(model.options);
  } catch (const InputError&) {
    refuse("its sizes are out of range, or it has an option that {} lacks", description.title);
  }
  const Registry& registry = model.registry;
  if (model.is_scanvi() && model.options.kind != ModelKind::scvi) refuse("it has classes, and is not scANVI");
  const bool has_covariates = std::ssize(registry.categorical) > first_covariate_column ||
                              !registry.continuous_keys.empty() || !registry.size_factor_key.empty();
  if (has_covariates && !description.takes_covariates)
    refuse("it has covariates or size factors, which {} lacks", description.title);
  if (registry.genes.empty() && model.options.kind != ModelKind::solo) refuse("it has no genes");
  const ProteinRegistry& proteins = registry.proteins;
  if ((proteins.size() > 0) != description.takes_proteins ||
      proteins.measured.size() !=
          proteins.names.size() * registry.categorical[batch_column].categories.size())
    refuse("its proteins do not suit {}", description.title);
  for (const CategoricalColumn& column : registry.categorical) {
    if (column.categories.empty()) refuse("its column {} has no categories", in_quotes(column.key));
    for (const Category& category : column.categories) {
      if (category.index() != column.categories[0].index())
        refuse("its column {} mixes kinds of value", in_quotes(column.key));
    }
  }
  const Range labels{0, std::ssize(registry.categorical[label_column].categories)};
  if (model.is_scanvi() && (model.options.n_classes > labels.end || !labels.contains(model.unlabeled_code)))
    refuse("its classes are not among its labels");

  const ParameterLayout layout = model.layout();
  if (!layout.draws_library()) model.library_prior = {};
  const auto n_priors =
      static_cast<std::size_t>(layout.draws_library() ? layout.data.n_categories[batch_column] : 0);
  if (model.library_prior.log_means.size() != n_priors ||
      model.library_prior.log_variances.size() != n_priors)
    refuse("it lacks the prior of its library sizes");

  model.unused = std::exchange(model.tensors, needed_tensors(layout, model.tensors));
  std::erase_if(model.unused, [&](const Tensor& tensor) {
    return std::ranges::find(model.tensors, tensor.name, &Tensor::name) != model.tensors.end();
  });
  for (const Tensor& tensor : model.tensors) {
    if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); }))
      refuse("its tensor {} is not finite", in_quotes(tensor.name));
  }
}

std::filesystem::path model_file_at(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::exists(path, error))
    refuse("The model {} does not exist. Give a run's folder, or one saved by scvi-tools, before the data.",
           printable(path.string()));
  if (!std::filesystem::is_directory(path, error)) {
    if (path.string().ends_with(legacy_weights)) refuse_unconverted(path);
    return path;
  }
  for (const char* name : {"model.h5", "model.pt"}) {
    if (std::filesystem::exists(path / name, error)) return path / name;
  }
  const std::vector<std::string> prefixed = names_ending_with(path, "model.pt");
  if (prefixed.size() == 1) return path / prefixed[0];
  if (!prefixed.empty())
    refuse("{} has several models: {}. Give the file of one.", printable(path.string()),
           list_names(prefixed));
  if (const auto legacy = names_ending_with(path, legacy_weights); !legacy.empty())
    refuse_unconverted(path / legacy[0]);
  refuse(
      "{} is not a model: it has no model.h5 or model.pt. Give a finished run's folder, or one saved by "
      "scvi-tools, before the data.",
      printable(path.string()));
}

Model open_model(const std::filesystem::path& path) {
  const std::filesystem::path file = model_file_at(path);
  require_readable_file(file);
  return Hdf5Node::is_hdf5(file) || check_seal(file) != Seal::absent ? load_model(file)
                                                                     : import_from_scvi(file);
}

}  // namespace syncyte
