#include "informed_start.hpp"

#include <cmath>

namespace syncyte {
namespace {

class StartingWeights {
 public:
  explicit StartingWeights(std::span<float> weights) : weights_(weights) {}

  float& at(const Matrix& matrix, Index row, Index column) const { return weights_[matrix.at(row, column)]; }

  void multiply(const Matrix& matrix, Range rows, double factor) const {
    for (Index panel = 0; panel < matrix.panels(); ++panel) {
      for (float& weight :
           slice(weights_, {matrix.panel_row(panel, rows.begin), matrix.panel_row(panel, rows.end)}))
        weight *= static_cast<float>(factor);
    }
  }

  void fill(const Matrix& matrix, Index row, Range columns, double value) const {
    for (Index column = columns.begin; column < columns.end; ++column)
      at(matrix, row, column) = static_cast<float>(value);
  }

  // Makes a head's output nearly `value`, whatever its input.
  void settle(const Linear& head, double shrinkage, double value) const {
    multiply(head.matrix, {0, head.bias_row()}, shrinkage);
    fill(head.matrix, head.bias_row(), {0, head.matrix.columns}, value);
  }

 private:
  std::span<float> weights_;
};

}  // namespace

void inform_start(const ParameterLayout& layout, const CountProfile& profile, std::span<float> weights) {
  const StartingWeights start(weights);
  const Linear& scale = layout.scale_head;
  start.settle(scale, 0.3, 0);
  for (Index gene = 0; gene < layout.data.n_genes; ++gene) {
    const double share = (profile.counts[gene] + 0.5) / profile.scale;
    // With a size factor the head ends in softplus, and this is its inverse.
    const double logit =
        layout.data.has_size_factor ? share + std::log(-std::expm1(-share)) : std::log(share);
    start.at(scale.matrix, scale.bias_row(), layout.place_of_gene(gene)) = static_cast<float>(logit);
  }
  constexpr double log_theta = 0.7;
  if (layout.dropout_head) start.settle(*layout.dropout_head, 0.1, -3);
  if (layout.dispersion_head) start.settle(*layout.dispersion_head, 0.1, log_theta);
  for (Index row = 0; layout.dispersion && row < layout.dispersion->rows; ++row)
    start.fill(*layout.dispersion, row, {0, layout.data.n_genes}, log_theta);

  // The rows after the bias are the categories', whose random draw is a batch effect to unlearn.
  for (const Layer& layer : layout.decoder)
    start.multiply(layer.linear.matrix, {layer.linear.bias_row() + 1, layer.linear.matrix.rows}, 0.5);
  // With a small variance, z tells the decoder of the cell from the first step.
  const Linear& head = layout.z_encoder.head;
  start.fill(head.matrix, head.bias_row(), {layout.options.n_latent, head.matrix.columns}, -3);
  if (layout.l_encoder) {
    const Linear& library = layout.l_encoder->head;
    start.settle(library, 0.3, -3);
    start.at(library.matrix, library.bias_row(), 0) = static_cast<float>(profile.log_scale / profile.cells);
  }
}

}  // namespace syncyte
