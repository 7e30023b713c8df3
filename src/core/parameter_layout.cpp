#include "syncyte/core/parameter_layout.hpp"

#include <utility>

namespace syncyte {
namespace {

// Hands out the flat buffers, in the order of the forward pass.
class Planner {
 public:
  explicit Planner(ParameterLayout& layout) : layout_(layout) {}

  // The last `n_category_rows` rows belong to categories.
  Matrix matrix(Index rows, Index columns, Index n_category_rows = 0) {
    const Matrix result{layout_.n_weights, rows, columns, n_category_rows};
    layout_.matrices.push_back(result);
    layout_.n_weights += result.size();
    layout_.n_category_weights += result.size() / rows * n_category_rows;
    return result;
  }

  Linear linear(Index n_genes, Index n_dense, Index n_one_hot, Index outputs) {
    return {matrix(n_genes + n_dense + 1 + n_one_hot, outputs, n_one_hot), n_genes, n_dense, n_one_hot};
  }

  Linear head(Index outputs) { return linear(0, layout_.options.n_hidden, 0, outputs); }

  std::vector<Layer> stack(Stacks side, Index n_layers, Index n_genes, Index n_dense, Index n_one_hot,
                           bool always_inject = false) {
    const ModelOptions& options = layout_.options;
    const auto applies = [side](Stacks chosen) { return chosen == side || chosen == Stacks::both; };
    const Index width = options.n_hidden;
    std::vector<Layer> layers(n_layers);
    for (Index i = 0; i < n_layers; ++i) {
      Layer& layer = layers[i];
      layer.linear =
          i == 0 ? linear(n_genes, n_dense, n_one_hot, width)
                 : linear(0, width, always_inject || options.deeply_inject_covariates ? n_one_hot : 0, width);
      if (applies(options.use_batch_norm)) {
        layer.batch_norm = {matrix(2, width), layout_.n_statistics};
        layout_.n_statistics += 2 * width;
      }
      layer.layer_norm = applies(options.use_layer_norm);
      layer.dropout_rate = side == Stacks::encoder ? static_cast<float>(options.dropout_rate) : 0;
      layer.id = n_layers_planned_++;
    }
    return layers;
  }

  Encoder encoder(Index n_layers, Index n_outputs, Index n_one_hot) {
    const bool covariates = layout_.options.encode_covariates;
    auto layers = stack(Stacks::encoder, n_layers, layout_.data.n_genes,
                        covariates ? layout_.n_cell_features() : 0, covariates ? n_one_hot : 0);
    return {std::move(layers), head(2 * n_outputs)};
  }

  ClassParts class_parts() {
    const ModelOptions& options = layout_.options;
    const auto part = [&](Stacks side, Index n_layers, Index n_one_hot, Index n_outputs) {
      auto layers = stack(side, n_layers, 0, options.n_latent, n_one_hot, true);
      return Encoder{std::move(layers),
                     n_layers > 0 ? head(n_outputs) : linear(0, options.n_latent, 0, n_outputs)};
    };
    return {part(Stacks::encoder, options.linear_classifier ? 0 : options.n_layers, 0, options.n_classes),
            part(Stacks::encoder, options.n_layers, options.n_classes, 2 * options.n_latent),
            part(Stacks::decoder, options.n_layers, options.n_classes, 2 * options.n_latent)};
  }

 private:
  ParameterLayout& layout_;
  Index n_layers_planned_ = 0;
};

}  // namespace

ParameterLayout::ParameterLayout(const ModelOptions& model_options, DataShape data_shape, bool with_unused)
    : options(model_options), data(std::move(data_shape)) {
  Planner planner(*this);
  const Index n_batches = data.n_categories[batch_column];
  if (options.batch_representation == BatchRepresentation::embedding) {
    embedding = planner.matrix(n_batches, embedding_width, n_batches);
  }

  Index n_one_hot = 0;
  for (Index column = 0; column < data.n_code_columns(); ++column) {
    const bool is_input = column == batch_column ? !embedding : column != label_column;
    // As in scvi-tools, a column with one category says nothing and gets no row.
    if (!is_input || data.n_categories[column] == 1) continue;
    one_hots.push_back({column, n_one_hot});
    n_one_hot += data.n_categories[column];
  }

  z_encoder = planner.encoder(options.n_layers, options.n_latent, n_one_hot);
  if (with_unused || (!options.use_observed_lib_size && !data.has_size_factor)) {
    l_encoder = planner.encoder(1, 1, n_one_hot);
  }
  decoder =
      planner.stack(Stacks::decoder, options.n_layers, 0, options.n_latent + n_cell_features(), n_one_hot);

  const bool has_theta = options.gene_likelihood != Likelihood::poisson;
  const bool theta_by_cell = options.dispersion == Dispersion::gene_cell;
  scale_head = planner.head(data.n_genes);
  if (with_unused || options.gene_likelihood == Likelihood::zinb) dropout_head = planner.head(data.n_genes);
  if (with_unused || (has_theta && theta_by_cell)) dispersion_head = planner.head(data.n_genes);
  if (!theta_by_cell && (with_unused || has_theta)) {
    const auto column = dispersion_column();
    const Index rows = column ? data.n_categories[*column] : 1;
    dispersion = planner.matrix(rows, data.n_genes, column ? rows : 0);
  }
  if (options.n_classes > 0) scanvi = planner.class_parts();
}

// A row is frozen in all its panels or in none.
bool ParameterLayout::is_frozen(const Matrix& matrix, Range rows) const {
  if (frozen_rows.empty()) return false;
  const Index first = matrix.offset / panel_width;
  return std::ranges::count(slice(frozen_rows, {first + rows.begin, first + rows.end}), 0) == 0;
}

std::vector<Encoder> ParameterLayout::stacks() const {
  std::vector<Encoder> all{z_encoder, {decoder, scale_head}};
  if (l_encoder) all.push_back(*l_encoder);
  if (scanvi) all.insert(all.end(), {scanvi->classifier, scanvi->u_encoder, scanvi->z_decoder});
  return all;
}

std::optional<Index> ParameterLayout::dispersion_column() const {
  if (options.dispersion == Dispersion::gene_batch) return batch_column;
  if (options.dispersion == Dispersion::gene_label) return label_column;
  return std::nullopt;
}

}  // namespace syncyte
