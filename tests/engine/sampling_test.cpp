// The cpu engine's estimates from some genes or classes, against its exact loss and gradient.
#include <gmock/gmock.h>

#include <numeric>

#include "engine/engines.hpp"
#include "network/tensors.hpp"
#include "support/allocations.hpp"
#include "support/engine_cases.hpp"

namespace syncyte::test {
namespace {

// What a pass leaves out of the gradient is 0.
LossTerms run_sampled(Bench& bench, Pass pass) {
  bench.gradient.assign(bench.layout.n_weights, 0);
  bench.block_statistics.assign(bench.layout.n_statistics, 0);
  pass.gradient = bench.gradient;
  pass.statistics = bench.block_statistics;
  return bench.engine->run(bench.blocks, pass);
}

// Moves the genes to other places, and gives the bench an engine that knows of them.
void shuffle_genes(Bench& bench) {
  const auto tensors = to_tensors(bench.layout, bench.weights, bench.statistics);
  const Permutation order(bench.layout.data.n_genes, 4);
  for (Index gene = 0; gene < bench.layout.data.n_genes; ++gene)
    bench.layout.gene_places.push_back(static_cast<std::int32_t>(order(gene)));
  from_tensors(bench.layout, tensors, bench.weights, bench.statistics);
  bench.engine = make_cpu_engine({bench.layout, bench.prior, bench.weights, bench.statistics, bench.cells,
                                  std::ssize(bench.numbers), bench.team});
}

TEST(GenePlaces, ChangeNeitherTheLossNorTheGradientOfAnyTensor) {
  for (const Case& c : cases()) {
    Bench plain(c, make_cpu_engine);
    const LossTerms expected = plain.run(Mode::training);
    Bench shuffled(c, nullptr, 3);
    shuffle_genes(shuffled);
    const LossTerms terms = shuffled.run(Mode::training);
    std::vector<float> gradient(plain.layout.n_weights);
    from_tensors(plain.layout, to_tensors(shuffled.layout, shuffled.trained_gradient(), shuffled.statistics),
                 gradient, shuffled.statistics);
    EXPECT_NEAR(terms.reconstruction, expected.reconstruction, 1e-5 * std::abs(expected.reconstruction))
        << c.name;
    EXPECT_EQ(compare_tensors(plain.layout, gradient, plain.trained_gradient()), "") << c.name;
  }
}

// Each of two steps takes the first panel, and one half of the others at twice their weight.
constexpr std::array<std::array<float, 5>, 2> halves{{{1, 2, 0, 0, 2}, {1, 0, 2, 2, 0}}};
constexpr std::array<std::uint8_t, 5> all_learn{1, 1, 1, 1, 1};

// A size factor takes the place of softmax, which is not linear in the sample.
TEST(SampledGenes, AverageToTheExactLossAndGradientWithASizeFactor) {
  for (const Dispersion dispersion : {Dispersion::gene_batch, Dispersion::gene_cell}) {
    for (const int threads : {1, 2, 5}) {
      Bench bench({"", {.n_hidden = 40, .dispersion = dispersion}, {300, {3, 1}, 0, true}}, make_cpu_engine,
                  threads);
      std::vector<float> mean(bench.layout.n_weights);
      double loss = 0;
      for (const auto& weights : halves) {
        Pass pass = bench.pass(Mode::training);
        pass.genes = {weights, all_learn};
        loss += run_sampled(bench, pass).reconstruction / 2;
        for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += bench.gradient[i] / 2;
      }
      EXPECT_NEAR(bench.run(Mode::training).reconstruction, loss, 1e-5 * loss);
      EXPECT_EQ(compare_tensors(bench.layout, mean, bench.gradient), "");
    }
  }
}

// The slope along the gradient is its length.
TEST(SampledGenes, TheGradientThroughSoftmaxIsThatOfTheSampledLoss) {
  Bench bench({"", {.n_hidden = 40}, {300, {3, 1}}}, make_cpu_engine, 2);
  Pass pass = bench.pass(Mode::training);
  pass.genes = {halves[0], all_learn};
  run_sampled(bench, pass);
  const Matrix head = bench.layout.scale_head.matrix;
  const Range weights{head.offset, head.offset + head.size()};
  const AlignedVector<float> gradient = bench.gradient;
  const auto of_head = slice(gradient, weights);
  const double length = std::sqrt(std::inner_product(of_head.begin(), of_head.end(), of_head.begin(), 0.0));
  const auto loss_after_moving = [&](double distance) {
    for (Index i = weights.begin; i < weights.end; ++i)
      bench.weights[i] += static_cast<float>(distance * gradient[i] / length);
    return pass.loss_scale * run_sampled(bench, pass).reconstruction;
  };
  const Index before = allocations();
  const double ahead = loss_after_moving(0.01);
  const double behind = loss_after_moving(-0.02);
  EXPECT_EQ(allocations(), before);
  EXPECT_NEAR((ahead - behind) / 0.02, length, 1e-3 * length);
}

// Batch norm would tie a class's row to the others that are taken.
Case scanvi_by_layer_norm() {
  return {"",
          {.n_hidden = 24, .use_batch_norm = Stacks::none, .use_layer_norm = Stacks::both, .n_classes = 6},
          {70, {1, 6}}};
}

TEST(SampledClasses, AverageToTheExactLoss) {
  constexpr Index steps = 300;
  Bench bench(scanvi_by_layer_norm(), make_cpu_engine, 2);
  double sum = 0;
  double squares = 0;
  for (Index step = 0; step < steps; ++step) {
    Pass pass = bench.pass(Mode::training, step);
    const double exact = bench.engine->run(bench.blocks, pass).loss(1);
    pass.classes_per_cell = 3;
    const double error = bench.engine->run(bench.blocks, pass).loss(1) - exact;
    sum += error;
    squares += error * error;
  }
  EXPECT_GT(squares, 0);
  EXPECT_LT(std::abs(sum), 4 * std::sqrt(squares));
}

TEST(SampledClasses, GiveTheExactGradientWhereTheOthersAreImpossible) {
  Bench bench(scanvi_by_layer_norm(), make_cpu_engine, 2);
  const Linear& head = bench.layout.scanvi.value().classifier.head;
  for (const Index c : {0, 2, 5}) bench.weights[head.matrix.at(head.bias_row(), c)] = -40;
  Pass pass = bench.pass(Mode::training);
  pass.classes_per_cell = 3;
  run_sampled(bench, pass);
  const AlignedVector<float> sampled = bench.gradient;
  bench.run(Mode::training);
  EXPECT_EQ(compare_tensors(bench.layout, sampled, bench.gradient), "");
}

}  // namespace
}  // namespace syncyte::test
