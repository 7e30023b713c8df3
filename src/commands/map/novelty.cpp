#include "commands/map/novelty.hpp"

#include <cmath>
#include <numeric>

#include "graph/search/neighbour_index.hpp"
#include "graph/umap/umap.hpp"
#include "inference/evaluators.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

constexpr Index misfit_cells = 32;  // whose expression a thread holds at once
constexpr float least_expression = 1e-12F;

// `expression` has whole panels, and is used up.
float log_misfit(std::span<float> expression, Index n_genes, std::span<const std::int32_t> genes,
                 std::span<const float> counts, std::vector<float>& surprises) {
  if (genes.empty()) return 0;
  const std::span<float> chances = expression.first(n_genes);
  const float scale = std::reduce(counts.begin(), counts.end()) /
                      (std::reduce(chances.begin(), chances.end()) + least_expression);
  for (float& value : chances) {
    const float mean = scale * value + least_expression;
    value = mean / (1 + mean);
  }
  std::ranges::fill(expression.subspan(n_genes), 1.0F);
  surprises.assign(expression.begin(), expression.end());
  log_of_panel(surprises);
  double seen = 0;
  for (const std::int32_t gene : genes) seen -= surprises[gene];
  const double expected = -std::transform_reduce(chances.begin(), chances.end(), surprises.begin(), 0.0F) /
                          std::reduce(chances.begin(), chances.end());
  const double ratio = (seen / static_cast<double>(genes.size()) + 1e-6) / (expected + 1e-6);
  return static_cast<float>(std::log(ratio));
}

}  // namespace

SharedArray<float> log_misfits(const RunOutput& output) {
  const Cluster& cluster = output.context.cluster;
  const AtlasView& view = output.view;
  SharedArray<float> logarithms(cluster, output.split.n_cells(), "the novelty of the cells");
  logarithms.fill(cluster.node, 0);
  agree(cluster.world, [&] {
    Evaluators evaluators(output.model, output.context.team);
    const DataShape& shape = evaluators.layout().data;
    const Index n_latent = output.model.options.n_latent;
    const Index row = round_up(shape.n_genes, panel_width);
    Block block(shape, view.max_block_cells(), view.cells().max_nonzeros_per_cell());
    Evaluators::Posteriors posteriors;
    view.for_each_own_block([&](CellList cells) {
      block.read(view.cells(), cells, output.context.team);
      const std::vector<Index> offsets(block.offsets.begin(), block.offsets.begin() + block.size() + 1);
      const SparseCounts counts{offsets, block.genes, block.counts};
      const Covariates covariates{block.codes, block.continuous, block.proteins};
      evaluators.encode(counts, covariates, posteriors);
      evaluators.share(block.size(), [&](Evaluator& evaluator, Range own) {
        std::vector<float> expression(misfit_cells * row);
        std::vector<float> surprises;
        for (Index i = 0; i < own.pieces(misfit_cells); ++i) {
          const Range some = own.piece(i, misfit_cells);
          evaluator.decode(rows_of(posteriors.means, some, n_latent), covariates.of(some, shape));
          for (Index gene = 0; gene < row; gene += panel_width) {
            const std::span<const float> panel = evaluator.expression(gene / panel_width);
            for (Index c = 0; c < some.size(); ++c)
              std::copy_n(&panel[c * panel_width], panel_width, &expression[c * row + gene]);
          }
          for (Index c = 0; c < some.size(); ++c) {
            const Range entries = counts.entries(some.begin + c);
            logarithms[cells[some.begin + c]] =
                log_misfit(rows_of(expression, {c, c + 1}, row), shape.n_genes, slice(counts.genes, entries),
                           slice(counts.counts, entries), surprises);
          }
        }
      });
    });
  });
  logarithms.publish();
  if (cluster.node.is_first()) cluster.lane.merge(writable_bytes_of(logarithms.values()));
  logarithms.publish();
  return logarithms;
}

// The misfit varies about half as much as the distance, so it counts twice.
float log_novelty(float distance, float log_misfit) {
  return std::log(std::max(distance, 0.01F)) + 2 * log_misfit;
}

void pool_novelty(const Points& cells, std::span<const float> logarithms, std::span<float> novelty,
                  Crew& crew) {
  const Index k = std::min(default_neighbours, cells.size);
  NeighbourIndex(cells, graph_key(0), crew)
      .search(cells, k, [&](Index cell, std::span<const NearPoint> found) {
        double sum = 0;
        for (const NearPoint& near : found) sum += logarithms[near.point];
        novelty[cell] = static_cast<float>(std::exp(sum / static_cast<double>(k)));
      });
}

}  // namespace syncyte
