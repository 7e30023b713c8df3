#include "inference/stored_posteriors.hpp"

#include <cmath>

#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "job/identities.hpp"
#include "network/description.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

std::vector<std::string> posterior_mean_keys(const ModelOptions& options) {
  const std::string key = fmt::format("{}latent_qzm", description_of(options).posterior_stem);
  return {key, '_' + key};
}

StoredPosteriors::StoredPosteriors(const Dataset& dataset, const Model& model, const DataContext& context)
    : dataset_(dataset), model_(model) {
  if (!any()) return;
  on_first_rank(context.cluster.world, [&] {
    const Inputs& inputs = dataset.inputs();
    const std::string space = latent_space_identity(model);
    std::vector<std::string> names;
    bool are_all_known = true;
    for (Index i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].is_minified) continue;
      open(i);
      const std::string recorded = inputs.file(i).unstructured_text(latent_space_record);
      if (!recorded.empty() && recorded != space)
        refuse(
            "{} was minified by another model, whose posteriors mean nothing to this one. Give that model, "
            "or the full data.",
            inputs[i].name);
      are_all_known = are_all_known && !recorded.empty();
      names.push_back(inputs[i].name);
    }
    const std::string line =
        fmt::format("The cells of {} are minified, so their stored posteriors are used.", list_some(names));
    are_all_known
        ? context.reporter.say(line)
        : context.reporter.warn(
              line + " Nothing says which model gave them, and the result is right only if it was this one.");
  });
}

StoredPosteriors::Arrays StoredPosteriors::open(Index input) const {
  const DataFile& file = dataset_.inputs().file(input);
  const std::vector<std::string> keys = posterior_mean_keys(model_.options);
  for (std::string key : keys) {
    const std::optional<CellArray> means = file.cell_array(key);
    key.back() = 'v';
    const std::optional<CellArray> variances = file.cell_array(key);
    if (means && variances && means->width == model_.options.n_latent && variances->width == means->width)
      return {*means, *variances};
  }
  refuse(
      "{} is minified, and has no posteriors of this model, which would be {} and its variances, with {}. "
      "Give the model that minified it, or the full data.",
      file.name(), "obsm/" + keys[0], counted(model_.options.n_latent, "dimension"));
}

std::vector<float> StoredPosteriors::read_library_sizes(Index input, Range rows) const {
  const Table obs = dataset_.inputs().file(input).obs();
  for (const char* const name :
       {"observed_lib_size", "_scvi_observed_lib_size", "_scanvi_observed_lib_size"}) {
    if (!obs.has(name)) continue;
    std::vector<float> sizes;
    for (const auto& value : obs.column(name, "").read(rows))
      sizes.push_back(static_cast<float>(value ? as_number(*value).value_or(NAN) : NAN));
    if (std::ranges::all_of(sizes, [](float size) { return size >= 0 && std::isfinite(size); })) return sizes;
  }
  refuse(
      "{} is minified, and its obs does not have each cell's observed_lib_size. Minify the full data again.",
      obs.file_name());
}

std::uint64_t StoredPosteriors::replace(std::span<const Index> cells, Evaluators::Posteriors& posteriors,
                                        std::span<float> library_sizes) {
  const Inputs& inputs = dataset_.inputs();
  const CellSelection& selection = dataset_.obs().selection();
  const Index n_latent = model_.options.n_latent;
  std::uint64_t digest = 0;
  for (Range own; own.end < std::ssize(cells);) {
    const Index input = inputs.input_of_row(selection.row(cells[own.end]));
    const Range all = inputs[input].rows;
    const auto row_of = [&](Index i) { return selection.row(cells[i]) - all.begin; };
    for (own.begin = own.end; own.end < std::ssize(cells) && Range{0, all.size()}.contains(row_of(own.end));)
      ++own.end;
    if (!inputs[input].is_minified) continue;
    if (open_input_ != input) arrays_ = open(input);
    open_input_ = input;

    const Range rows{row_of(own.begin), row_of(own.end - 1) + 1};
    std::vector<float> means(rows.size() * n_latent);
    std::vector<float> variances(means.size());
    arrays_.means.read(rows, means);
    arrays_.variances.read(rows, variances);
    const std::vector<float> sizes =
        library_sizes.empty() ? std::vector<float>() : read_library_sizes(input, rows);
    for (Index i = own.begin; i < own.end; ++i) {
      const Range row{row_of(i) - rows.begin, row_of(i) - rows.begin + 1};
      const auto mean = rows_of(means, row, n_latent);
      const auto variance = rows_of(variances, row, n_latent);
      if (!std::ranges::all_of(mean, [](float value) { return std::isfinite(value); }) ||
          !std::ranges::all_of(variance, [](float value) { return value >= 0 && std::isfinite(value); }))
        refuse(
            "{}: the posterior of row {} is not finite, or has a negative variance. Minify the full data "
            "again.",
            inputs[input].name, row_of(i));
      std::ranges::copy(mean, &posteriors.means[i * n_latent]);
      std::ranges::copy(variance, &posteriors.variances[i * n_latent]);
      if (!sizes.empty()) library_sizes[i] = sizes[row.begin];
      digest += Digest().add(cells[i]).add(mean).add(variance).value();
    }
  }
  return digest;
}

}  // namespace syncyte
