// The evaluator's values are held to scvi-tools in tests/workflows. Here are the properties that make results
// independent of ranks and threads.
#include "engine/evaluator.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "core/aligned.hpp"
#include "network/tensors.hpp"
#include "support/random_cells.hpp"

namespace syncyte::test {
namespace {

TEST(Evaluator, ACellsResultsDoNotDependOnItsCompanyAndSharesSumToOne) {
  constexpr Index n_cells = 301;
  const ParameterLayout layout(
      {.n_hidden = 70, .n_latent = 5, .n_layers = 2, .encode_covariates = true, .n_classes = 3},
      {150, {3, 4, 2}, 1});
  AlignedVector<float> weights(layout.n_weights);
  std::vector<float> statistics(layout.n_statistics);
  initialize_weights(layout, 1, weights);
  initialize_statistics(layout, statistics);
  RandomCells source(layout.data, {});
  ThreadTeam team(1);
  std::vector<Index> numbers(n_cells);
  std::iota(numbers.begin(), numbers.end(), 0);
  Block block(layout.data, n_cells, layout.data.n_genes);
  block.read(source, numbers, team);
  const std::vector<Index> offsets(block.offsets.begin(), block.offsets.end());

  Evaluator evaluator({layout, weights, statistics});
  // By cell: its probabilities, then its expression.
  const auto results = [&](Range cells) {
    const Covariates covariates = Covariates{block.codes, block.continuous}.of(cells, layout.data);
    std::vector<float> means(cells.size() * 5);
    std::vector<float> variances(means.size());
    std::vector<float> probabilities(cells.size() * 3);
    evaluator.encode(SparseCounts{offsets, block.genes, block.counts}.of(cells), covariates, means,
                     variances);
    evaluator.classify(means, probabilities);
    evaluator.decode(means, covariates);
    std::vector<std::vector<float>> rows;
    rows.reserve(cells.size());
    for (Index i = 0; i < cells.size(); ++i)
      rows.emplace_back(&probabilities[3 * i], &probabilities[3 * i] + 3);
    for (Index panel = 0; panel < 3; ++panel) {
      const auto tile = evaluator.expression(panel);
      for (Index i = 0; i < cells.size(); ++i)
        std::copy_n(&tile[i * panel_width], Range{0, 150}.piece(panel, panel_width).size(),
                    std::back_inserter(rows[i]));
    }
    return rows;
  };

  const auto alone = results({130, 131});
  const auto all = results({0, n_cells});
  EXPECT_EQ(alone[0], all[130]);
  EXPECT_THAT(results({7, 290}), testing::ElementsAreArray(slice(all, {7, 290})));
  for (const auto& row : all) {
    EXPECT_NEAR(std::reduce(row.begin(), row.begin() + 3), 1, 1e-5);
    EXPECT_NEAR(std::reduce(row.begin() + 3, row.end()), 1, 1e-5);
  }
}

}  // namespace
}  // namespace syncyte::test
