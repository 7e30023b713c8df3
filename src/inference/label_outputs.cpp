#include "inference/label_outputs.hpp"

#include "core/text.hpp"
#include "io/write/table_writer.hpp"
#include "network/description.hpp"

namespace syncyte {

ColumnWriter add_own_column(const Hdf5Node& root, const std::string& name, const ColumnType& type,
                            Index n_cells, Reporter& reporter) {
  const Hdf5Node obs = root["obs"];
  for (const auto& [given, stored] : make_room_for(obs, name))
    reporter.say(
        fmt::format("The input's obs column {} is kept as {}.", in_quotes(given), in_quotes(stored)));
  return {obs, name, type, n_cells};
}

std::string latent_key(const ModelOptions& options) {
  return std::string(description_of(options).latent_key);
}

void add_label_column(const Hdf5Node& root, const std::string& name, std::span<const Category> labels,
                      Index n_cells, Reporter& reporter) {
  // In the order of Category's alternatives.
  constexpr std::array types{ValueType::boolean, ValueType::int64, ValueType::float64, ValueType::text};
  add_own_column(root, name,
                 {.values = types.at(labels[0].index()),
                  .categorical = true,
                  .categories = {labels.begin(), labels.end()}},
                 n_cells, reporter);
}

void add_real_column(const Hdf5Node& root, const std::string& name, Index n_cells, Reporter& reporter) {
  add_own_column(root, name, {.values = ValueType::float32}, n_cells, reporter);
}

void lay_out_predictions(const Hdf5Node& root, const Model& model, Index n_cells, Reporter& reporter) {
  const Index n_classes = model.options.n_classes;
  add_label_column(root, "predicted_label",
                   slice(model.registry.categorical[label_column].categories, {0, n_classes}), n_cells,
                   reporter);
  add_real_column(root, "confidence", n_cells, reporter);
  add_dense(root["obsm"], "probabilities", n_cells, n_classes);
}

std::vector<std::int32_t> write_predictions(const SharedOutput& out, Evaluators& evaluators, Range cells,
                                            std::span<const float> means) {
  const ModelOptions& options = evaluators.layout().options;
  std::vector<float> probabilities(cells.size() * options.n_classes);
  std::vector<std::int32_t> classes(cells.size());
  std::vector<float> confidence(cells.size());
  evaluators.share(cells.size(), [&](Evaluator& evaluator, Range own) {
    evaluator.classify(rows_of(means, own, options.n_latent), rows_of(probabilities, own, options.n_classes));
    for (Index i = own.begin; i < own.end; ++i) {
      const auto row = rows_of(probabilities, {i, i + 1}, options.n_classes);
      classes[i] = static_cast<std::int32_t>(std::ranges::max_element(row) - row.begin());
      confidence[i] = row[classes[i]];
    }
  });
  out.write<std::int32_t>("obs/predicted_label/codes", cells, classes);
  out.write<float>("obs/confidence", cells, confidence);
  out.write<float>("obsm/probabilities", cells, probabilities);
  return classes;
}

}  // namespace syncyte
