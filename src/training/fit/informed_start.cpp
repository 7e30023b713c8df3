#include "training/fit/informed_start.hpp"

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
  void settle(const Layer& head, double shrinkage, double value) const {
    const auto [matrix, row] = offsets_of(head);
    multiply(matrix, {0, row}, shrinkage);
    fill(matrix, row, {0, matrix.columns}, value);
  }

  // The row that is added to a head's outputs last. Those before it scale them.
  static std::pair<Matrix, Index> offsets_of(const Layer& head) {
    if (head.batch_norm) return {head.batch_norm->affine, 1};
    return {head.linear.matrix, head.linear.bias_row()};
  }

  // The rows after the bias are the categories', whose random draw is a batch effect to unlearn.
  void damp_categories(const std::vector<Layer>& layers) const {
    for (const Layer& layer : layers)
      multiply(layer.linear.matrix, {layer.linear.bias_row() + 1, layer.linear.matrix.rows}, 0.5);
  }

 private:
  std::span<float> weights_;
};

void start_heads(const StartingWeights& start, const NetworkPlan& plan, const op::ScoreCounts& counts,
                 const CountProfile& profile) {
  start.settle(counts.scale, 0.3, 0);
  const auto [offsets, offset_row] = StartingWeights::offsets_of(counts.scale);
  for (Index gene = 0; gene < plan.data.n_genes; ++gene) {
    const double share = (profile.counts[gene] + 0.5) / profile.scale;
    // With a size factor the head ends in softplus, and this is its inverse.
    const double logit = plan.data.has_size_factor ? share + std::log(-std::expm1(-share)) : std::log(share);
    start.at(offsets, offset_row, plan.place_of_gene(gene)) = static_cast<float>(logit);
  }
  constexpr double log_theta = 0.7;
  if (counts.dropout) start.settle(*counts.dropout, 0.1, -3);
  if (counts.dispersion) start.settle(*counts.dispersion, 0.1, log_theta);
  for (Index row = 0; counts.dispersion_table && row < counts.dispersion_table->rows; ++row)
    start.fill(*counts.dispersion_table, row, {0, plan.data.n_genes}, log_theta);
  start.damp_categories(counts.heads());
}

}  // namespace

void inform_proteins(const op::ScoreProteins& proteins, std::span<const TwoLevels> levels,
                     std::span<float> weights) {
  // Where its prior holds it.
  constexpr double log_efficiency = -1;
  constexpr double log_deviation = -2;
  constexpr double log_theta = 1.7;
  const StartingWeights start(weights);
  const auto& [background, foreground, mixing] = proteins.heads;
  for (const auto& head : proteins.heads) {
    start.settle({head.linear}, 0.3, 0);
    start.damp_categories({{head.linear}});
  }
  const Index n = proteins.n_proteins();
  for (Index p = 0; p < n; ++p) {
    const TwoLevels& level = levels[p];
    const auto set_bias = [&](const op::ScoreProteins::Head& head, Index output, double value) {
      start.fill(head.linear.matrix, head.linear.bias_row(), {output, output + 1}, value);
    };
    const double mean = level.lower.mean - log_efficiency;
    const double share = std::clamp(level.lower_share, 0.1, 0.9);
    set_bias(background, p, mean);
    set_bias(background, n + p, log_deviation);
    set_bias(foreground, p, std::max(1.0, std::expm1(level.upper_mean - level.lower.mean)));
    set_bias(mixing, p, std::log(share / (1 - share)));
    for (std::size_t t = 0; const double value : {log_theta, log_efficiency, mean, log_deviation}) {
      const Matrix& table = proteins.tables.at(t++);
      for (Index row = 0; row < table.rows; ++row) start.fill(table, row, {p, p + 1}, value);
    }
  }
}

void inform_start(const NetworkPlan& plan, const CountProfile& profile, std::span<float> weights) {
  const StartingWeights start(weights);
  const ByKind inform{
      // With a small variance, z tells the decoder of the cell from the first step.
      [&](const op::DrawLatent& draw) {
        const Linear& head = plan.encoder_at(draw.posterior).encoder.head;
        start.fill(head.matrix, head.bias_row(), Range{0, head.matrix.columns}.part(1, 2), -3);
      },
      [&](const op::DrawLibrary& draw) {
        const Linear& head = plan.encoder_at(draw.posterior).encoder.head;
        start.settle({head}, 0.3, -3);
        start.at(head.matrix, head.bias_row(), 0) = static_cast<float>(profile.log_scale / profile.cells);
      },
      [&](const op::Decode& decode) { start.damp_categories(decode.layers); },
      [&](const op::ScoreCounts& counts) { start_heads(start, plan, counts, profile); },
      [](const auto& /*other*/) {}};
  for (const Operation& operation : plan.operations) std::visit(inform, operation.what);
}

}  // namespace syncyte
