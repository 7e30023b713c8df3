#include "syncyte/model/derivation.hpp"

namespace syncyte {
namespace {

// The rows of `linear` for a column's categories; none if the column is not among its inputs.
Range category_rows(const ParameterLayout& layout, const Linear& linear, Index column) {
  const auto one_hot = std::ranges::find(layout.one_hots, column, &OneHot::column);
  if (linear.n_one_hot == 0 || one_hot == layout.one_hots.end()) return {};
  const Index first = linear.bias_row() + 1 + one_hot->first_row;
  return {first, first + layout.data.n_categories[column]};
}

// The maps that take the covariates as one-hots.
std::vector<Linear> covariate_maps(const ParameterLayout& layout) {
  std::vector<Linear> maps;
  maps.reserve(layout.z_encoder.layers.size() + 1 + layout.decoder.size());
  for (const Layer& layer : layout.z_encoder.layers) maps.push_back(layer.linear);
  if (layout.l_encoder) maps.push_back(layout.l_encoder->layers[0].linear);
  for (const Layer& layer : layout.decoder) maps.push_back(layer.linear);
  return maps;
}

// Moves weights from a model into a larger one.
class Transplant {
 public:
  Transplant(const FlatModel& from, std::span<float> to) : from_(from), to_(to) {}

  void copy(const Matrix& source, Range rows, const Matrix& target, Index first_row) const {
    for (Index panel = 0; panel < source.panels(); ++panel) {
      std::copy_n(from_.weights.data() + source.panel_row(panel, rows.begin), rows.size() * panel_width,
                  to_.data() + target.panel_row(panel, first_row));
    }
  }

  void clear(const Matrix& target, Index row) const {
    for (Index column = 0; column < target.columns; ++column) to_[target.at(row, column)] = 0;
  }

  // For the rows that mapping never trains, which scvi-tools leaves at a random draw.
  void extend_by_mean(const Matrix& source, const Matrix& target) const {
    for (Index column = 0; column < source.columns; ++column) {
      double sum = 0;
      for (Index row = 0; row < source.rows; ++row) sum += from_.weights[source.at(row, column)];
      for (Index row = source.rows; row < target.rows; ++row)
        to_[target.at(row, column)] = static_cast<float>(sum / static_cast<double>(source.rows));
    }
  }

 private:
  const FlatModel& from_;
  std::span<float> to_;
};

Model keeping_unused(Model model) {
  if (model.unused.empty()) model.unused = unused_tensors(model.layout(), model.seed);
  return model;
}

}  // namespace

Model with_classes(const Model& base, CategoricalColumn labels, bool linear_classifier, Index seed) {
  Model model = base;
  model.options.n_classes = model.unlabeled_code = std::ssize(labels.categories) - 1;
  model.options.linear_classifier = linear_classifier;
  model.registry.categorical[label_column] = std::move(labels);

  // The class parts come last in both buffers.
  const ParameterLayout layout = model.layout();
  std::vector<float> weights(layout.n_weights);
  std::vector<float> statistics(layout.n_statistics);
  initialize_weights(layout, seed, weights);
  initialize_statistics(layout, statistics);
  ModelOptions plain = base.options;
  plain.n_classes = 0;
  const ParameterLayout shared(plain, layout.data);
  from_tensors(shared, base.tensors, std::span(weights).first(shared.n_weights), statistics);
  model.tensors = to_tensors(layout, weights, statistics);
  return model;
}

Model with_categories(const Model& reference, const Registry& extended, Index seed) {
  const FlatModel old(reference);
  Model model = keeping_unused(reference);
  model.registry = extended;
  const ParameterLayout layout = model.layout();
  std::vector<float> weights(layout.n_weights);
  initialize_weights(layout, seed, weights);

  const Transplant transplant(old, weights);
  for (std::size_t i = 0; i < layout.matrices.size(); ++i) {
    const Matrix& source = old.layout.matrices[i];
    const Matrix& target = layout.matrices[i];
    transplant.copy(source, {0, source.rows - (source.rows == target.rows ? 0 : source.category_rows)},
                    target, 0);
  }
  const std::vector<Linear> old_maps = covariate_maps(old.layout);
  const std::vector<Linear> maps = covariate_maps(layout);
  for (std::size_t i = 0; i < maps.size(); ++i) {
    for (const OneHot& one_hot : layout.one_hots) {
      const Range from = category_rows(old.layout, old_maps[i], one_hot.column);
      const Range to = category_rows(layout, maps[i], one_hot.column);
      transplant.copy(old_maps[i].matrix, from, maps[i].matrix, to.begin);
      // A lone category had no row, which is the same as one of zeros.
      if (from.empty() && !to.empty()) transplant.clear(maps[i].matrix, to.begin);
    }
  }
  for (const auto table : {&ParameterLayout::dispersion, &ParameterLayout::embedding}) {
    if (!(layout.*table)) continue;
    const Matrix& source = (old.layout.*table).value();
    transplant.copy(source, {0, source.rows}, (layout.*table).value(), 0);
    transplant.extend_by_mean(source, (layout.*table).value());
  }
  model.tensors = to_tensors(layout, weights, old.statistics);
  return model;
}

void freeze_for_mapping(ParameterLayout& layout, const DataShape& reference, bool train_shared) {
  layout.frozen_rows.assign(layout.n_weights / panel_width, 1);
  const auto thaw = [&](const Matrix& matrix, Range rows) {
    for (Index panel = 0; panel < matrix.panels(); ++panel)
      std::fill_n(layout.frozen_rows.begin() + matrix.panel_row(panel, rows.begin) / panel_width, rows.size(),
                  0);
  };
  const auto thaw_all = [&](const Matrix& matrix) { thaw(matrix, {0, matrix.rows}); };
  const auto thaw_norms = [&](const std::vector<Layer>& layers) {
    for (const Layer& layer : layers) {
      if (layer.batch_norm) thaw_all(layer.batch_norm->affine);
    }
  };

  for (const OneHot& one_hot : layout.one_hots) {
    for (const Layer& layer : layout.z_encoder.layers) {
      Range rows = category_rows(layout, layer.linear, one_hot.column);
      if (!rows.empty() && !train_shared) rows.begin += reference.n_categories[one_hot.column];
      thaw(layer.linear.matrix, rows);
    }
    for (const Layer& layer : layout.decoder)
      thaw(layer.linear.matrix, category_rows(layout, layer.linear, one_hot.column));
  }
  thaw_norms(layout.decoder);
  if (layout.l_encoder) {
    thaw_all(layout.l_encoder->layers[0].linear.matrix);
    thaw_norms(layout.l_encoder->layers);
    thaw_all(layout.l_encoder->head.matrix);
  }
  if (layout.scanvi) {
    thaw_norms(layout.scanvi->classifier.layers);
    thaw_norms(layout.scanvi->z_decoder.layers);
  }
}

}  // namespace syncyte
