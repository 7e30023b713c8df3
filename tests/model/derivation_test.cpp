#include "model/derivation.hpp"

#include <gmock/gmock.h>

#include "core/random.hpp"
#include "engine/evaluator.hpp"

namespace syncyte::test {
namespace {

CategoricalColumn numbered(Index n) {
  CategoricalColumn column{"key", {}};
  for (Index i = 0; i < n; ++i) column.categories.emplace_back(i);
  return column;
}

// The latent mean and the expression of one cell.
std::vector<float> outputs_of(const FlatModel& flat, const std::vector<std::int32_t>& codes) {
  const std::vector<Index> offsets{0, 2};
  const std::vector<std::int32_t> genes{0, 2};
  const std::vector<float> counts{3, 1};
  Evaluator evaluator({flat.layout, flat.weights, flat.statistics});
  std::vector<float> outputs(flat.layout.options.n_latent);
  std::vector<float> variances(outputs.size());
  evaluator.encode({offsets, genes, counts}, {codes, {}}, outputs, variances);
  evaluator.decode(outputs, {codes, {}});
  std::ranges::copy(evaluator.expression(0).first(3), std::back_inserter(outputs));
  return outputs;
}

TEST(Derivation, OldCategoriesKeepTheirResultsWhateverIsAddedAndTrained) {
  for (Index seed = 0; seed < 30; ++seed) {
    RandomStream stream(seed, 0);
    Model reference{.options = {.n_hidden = 70,
                                .n_layers = 2,
                                .dispersion = Dispersion::gene_batch,
                                .encode_covariates = true,
                                .deeply_inject_covariates = seed % 2 == 0,
                                .batch_representation = static_cast<BatchRepresentation>(seed % 3 == 0)},
                    .registry = {.genes = {"a", "b", "c"}, .categorical = {}}};
    Registry extended = reference.registry;
    std::vector<std::int32_t> codes;
    for (int column = 0; column < 4; ++column) {
      const Index n = 1 + stream.bits() % 3;
      reference.registry.categorical.push_back(numbered(n));
      extended.categorical.push_back(numbered(n + stream.bits() % 3));
      codes.push_back(static_cast<std::int32_t>(stream.bits() % n));
    }
    const ParameterLayout layout = reference.layout();
    std::vector<float> weights(layout.n_weights);
    initialize_weights(layout, 100 + seed, weights);
    reference.tensors = to_tensors(layout, weights, std::vector<float>(layout.n_statistics, 0.5F));
    const std::vector<float> expected = outputs_of(FlatModel(reference), codes);

    FlatModel mapped(with_categories(reference, extended, seed));
    EXPECT_THAT(outputs_of(mapped, codes), testing::Pointwise(testing::FloatNear(1e-6F), expected)) << seed;
    EXPECT_EQ(outputs_of(FlatModel(with_classes(reference, numbered(5), false, seed)), codes), expected)
        << seed;

    freeze_for_mapping(mapped.layout, layout.data, false);
    for (Index i = 0; i < mapped.layout.n_weights; ++i)
      mapped.weights[i] += mapped.layout.frozen_rows[i / panel_width] == 0 ? 1 : 0;
    const std::vector<float> after = outputs_of(mapped, codes);
    EXPECT_THAT(slice(after, {0, 10}),
                testing::Pointwise(testing::FloatNear(1e-6F), slice(expected, {0, 10})))
        << seed;
  }
}

}  // namespace
}  // namespace syncyte::test
