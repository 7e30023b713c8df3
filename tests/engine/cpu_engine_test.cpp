// The cpu engine against the torch engine in double precision, which tests/parity holds to scvi-tools.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/random_cells.hpp"
#include "syncyte/core/tensors.hpp"
#include "syncyte/engine/engines.hpp"
#include "syncyte/model/derivation.hpp"

namespace syncyte::test {
namespace {

constexpr double tolerance = 1e-4;

struct Case {
  std::string name;
  ModelOptions options;
  DataShape data{203, {3, 4}};
  CountMix counts;
  std::vector<Index> block_sizes{37};
  float log_theta_spread = 0;         // if set, ln(theta) is uniform on plus and minus this
  std::vector<Index> labelled_sizes;  // for scANVI, by block
  bool is_mapping = false;
};

std::vector<Case> cases() {
  using enum Likelihood;
  using enum Dispersion;
  std::vector<Case> all;
  for (const Likelihood likelihood : {zinb, nb, poisson}) {
    const std::string name(name_of(likelihood));
    for (const Dispersion dispersion : {gene, gene_batch, gene_label, gene_cell}) {
      all.push_back({name + " by " + std::string(name_of(dispersion)),
                     {.dispersion = dispersion, .gene_likelihood = likelihood}});
    }
    all.push_back(
        {name + " with extreme theta", {.gene_likelihood = likelihood}, {203, {1, 1}}, {}, {37}, 16});
    all.push_back({name + " with large and fractional counts",
                   {.gene_likelihood = likelihood},
                   {203, {2, 1}},
                   {0.3F, 0.02F, 0.3F},
                   {37},
                   8});
    all.push_back({name + " with a size factor", {.gene_likelihood = likelihood}, {130, {1, 1}, 0, true}});
  }
  for (const Stacks batch_norm : {Stacks::encoder, Stacks::decoder, Stacks::none, Stacks::both}) {
    for (const Stacks layer_norm : {Stacks::encoder, Stacks::decoder, Stacks::both}) {
      all.push_back(
          {fmt::format("norms {} and {}", name_of(batch_norm), name_of(layer_norm)),
           {.n_hidden = 40, .n_layers = 2, .use_batch_norm = batch_norm, .use_layer_norm = layer_norm}});
    }
  }
  for (const bool encoded : {false, true}) {
    for (const bool deep : {false, true}) {
      for (const auto representation : {BatchRepresentation::one_hot, BatchRepresentation::embedding}) {
        all.push_back(
            {fmt::format("covariates encoded {}, deep {}, {}", encoded, deep, name_of(representation)),
             {.n_hidden = 70,
              .n_layers = 3,
              .encode_covariates = encoded,
              .deeply_inject_covariates = deep,
              .batch_representation = representation},
             {90, {3, 2, 41, 1, 2}, 2}});
      }
    }
  }
  all.push_back({"brain", {.n_layers = 2, .dispersion = gene_batch}, {2000, {3, 1, 40}}, {}, {128}});
  all.push_back({"census",
                 {.n_latent = 50, .n_layers = 2, .dispersion = gene_batch, .gene_likelihood = nb},
                 {150, {900, 1}},
                 {},
                 {300}});
  all.push_back({"softplus", {.var_activation = VarActivation::softplus}});
  all.push_back({"several blocks", {.dispersion = gene_cell}, {129, {2, 1}}, {}, {129, 5, 64}});
  all.push_back(
      {"one gene more than a panel, all seen", {.n_hidden = 1, .n_latent = 1}, {65, {1, 1}}, {1}, {9}});
  all.push_back({"scANVI", {.n_classes = 4}, {203, {3, 4}}, {}, {37}, 0, {21}});
  all.push_back({"scANVI with no labelled cell", {.n_hidden = 24, .n_classes = 4}});
  all.push_back({"scANVI with 70 classes, deep, in three blocks",
                 {.n_hidden = 70,
                  .n_latent = 35,
                  .n_layers = 2,
                  .use_layer_norm = Stacks::decoder,
                  .encode_covariates = true,
                  .n_classes = 70},
                 {90, {3, 70, 5}, 2},
                 {},
                 {9, 7, 8},
                 0,
                 {0, 9, 5}});
  all.push_back({"scANVI with a linear classifier",
                 {.n_hidden = 40,
                  .use_batch_norm = Stacks::none,
                  .use_layer_norm = Stacks::both,
                  .n_classes = 2,
                  .linear_classifier = true},
                 {70, {1, 2}},
                 {},
                 {2},
                 0,
                 {1}});
  all.push_back({"mapping",
                 {.n_hidden = 70, .n_layers = 2, .encode_covariates = true, .n_classes = 3},
                 {90, {4, 3, 5}, 1},
                 {},
                 {20, 9},
                 0,
                 {8, 20},
                 true});
  all.push_back({"fewer cells than threads", {.use_batch_norm = Stacks::none}, {5, {1, 1}}, {}, {2, 1}});
  return all;
}

// A model away from its initial symmetry, and an engine on it.
struct Bench {
  explicit Bench(const Case& c, int threads = 0)
      : layout(c.options, c.data),
        weights(layout.n_weights),
        statistics(layout.n_statistics),
        cells(c.data, c.counts),
        team(std::max(1, threads)),
        numbers(std::reduce(c.block_sizes.begin(), c.block_sizes.end())) {
    if (c.is_mapping) freeze_for_mapping(layout, {90, {2, 3, 1}}, false);
    initialize_weights(layout, 3, weights);
    initialize_statistics(layout, statistics);
    auto tensors = to_tensors(layout, weights, statistics);
    RandomStream stream(5, 0);
    for (Tensor& tensor : tensors) {
      for (float& value : tensor.values) value += 0.1F * (2 * stream.uniform() - 1);
      if (tensor.name != "px_r" || c.log_theta_spread == 0) continue;
      for (float& value : tensor.values) value = c.log_theta_spread * (2 * stream.uniform() - 1);
    }
    from_tensors(layout, tensors, weights, statistics);

    std::iota(numbers.begin(), numbers.end(), 100);
    const Index* next = numbers.data();
    for (const Index size : c.block_sizes) blocks.emplace_back(std::exchange(next, next + size), size);
    for (const Index size : c.labelled_sizes) labelled.push_back(CellList(numbers).last(size));
    const EngineSetup setup{layout, prior, weights, statistics, cells, std::ranges::max(c.block_sizes), team};
    engine = threads == 0 ? make_torch_engine(setup, Arithmetic::float64) : make_cpu_engine(setup);
  }

  LossTerms run(Mode mode, Index step = 0, const AdamStep* update = nullptr) {
    gradient.assign(layout.n_weights, NAN);
    block_statistics.assign(layout.n_statistics, NAN);
    return engine->run(blocks,
                       {mode, Noise(1, Purpose::training, step), 0.4F, 1 / static_cast<float>(numbers.size()),
                        gradient, block_statistics, update, labelled});
  }

  std::vector<float> trained_gradient() const {
    std::vector<float> result(gradient.begin(), gradient.end());
    for (std::size_t row = 0; row < layout.frozen_rows.size(); ++row) {
      if (layout.frozen_rows[row] != 0) std::fill_n(&result[row * panel_width], panel_width, 0.0F);
    }
    return result;
  }

  ParameterLayout layout;
  LibraryPrior prior;
  AlignedVector<float> weights, statistics, gradient, block_statistics;
  RandomCells cells;
  ThreadTeam team;
  std::vector<Index> numbers;
  std::vector<CellList> blocks, labelled;
  std::unique_ptr<Engine> engine;
};

double largest(std::span<const float> values) {
  double result = 0;
  for (const float value : values) result = std::max<double>(result, std::abs(value));
  return result;
}

// Every element, against the largest of `expected` or `least_scale`.
void expect_close(std::span<const float> actual, std::span<const float> expected, const std::string& what,
                  double least_scale = 0) {
  const double bound = tolerance * std::max(largest(expected), least_scale);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    ASSERT_LE(std::abs(actual[i] - expected[i]), bound)
        << what << '[' << i << "] is " << actual[i] << ", not " << expected[i];
  }
}

// A bias before batch norm has a gradient of exactly zero, of which rounding leaves a trace. So a bias is
// held to the scale of its map's weights too.
void expect_tensors_close(const ParameterLayout& layout, std::span<const float> actual,
                          std::span<const float> expected) {
  const auto ours = to_tensors(layout, actual, {});
  const auto theirs = to_tensors(layout, expected, {});
  for (std::size_t i = 0; i < ours.size(); ++i) {
    expect_close(ours[i].values, theirs[i].values, ours[i].name,
                 ours[i].name.ends_with(".bias") ? largest(theirs[i - 1].values) : 0);
  }
  for (std::size_t i = 0; i < actual.size(); ++i) ASSERT_TRUE(std::isfinite(actual[i])) << "padding at " << i;
}

// Runs `check(cpu bench)` on every instruction set, with one thread and with three.
template <class Check>
void on_every_target(const Case& c, const Check& check) {
  for (const std::string& target : simd_targets()) {
    use_simd_target(target);
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(fmt::format("{}; {}, {} threads", c.name, target, threads));
      Bench bench(c, threads);
      check(bench);
    }
  }
  use_simd_target(simd_targets()[0]);
}

class CpuEngine : public testing::TestWithParam<Mode> {};
INSTANTIATE_TEST_SUITE_P(TrainingAndEvaluation, CpuEngine, testing::Values(Mode::training, Mode::evaluation));

TEST_P(CpuEngine, LossAndEveryGradientMatchTorch) {
  for (const Case& c : cases()) {
    Bench oracle(c);
    const LossTerms expected = oracle.run(GetParam());
    on_every_target(c, [&](Bench& bench) {
      const LossTerms terms = bench.run(GetParam());
      EXPECT_EQ(terms.cells, expected.cells);
      EXPECT_NEAR(terms.reconstruction / expected.reconstruction, 1, tolerance / 10);
      EXPECT_NEAR(terms.kl_latent / expected.kl_latent, 1, tolerance / 10);
      EXPECT_NEAR(terms.classification, expected.classification, expected.classification * tolerance / 10);
      EXPECT_NEAR(terms.correct, expected.correct, 1e-9);
      EXPECT_NEAR(terms.classified, expected.classified, 1e-9);
      expect_tensors_close(bench.layout, bench.trained_gradient(), oracle.trained_gradient());
      expect_close(bench.block_statistics, oracle.block_statistics, "statistics");
      const Pass loss_only{.mode = GetParam(), .noise = Noise(1, Purpose::training, 0)};
      EXPECT_EQ(bench.engine->run(bench.blocks, loss_only).reconstruction, terms.reconstruction);
    });
  }
}

TEST(CpuEngineEncoder, MatchesTorch) {
  const auto encode = [](Bench& bench) {
    std::vector<float> both(2 * bench.blocks[0].size() * bench.layout.options.n_latent, NAN);
    bench.engine->encode(bench.blocks[0], std::span(both).first(both.size() / 2),
                         std::span(both).last(both.size() / 2));
    return both;
  };
  for (const Case& c : cases()) {
    Bench oracle(c);
    const auto expected = encode(oracle);
    on_every_target(c, [&](Bench& bench) { expect_close(encode(bench), expected, "means and variances"); });
  }
}

void train(Bench& bench, Index steps) {
  Adam adam(bench.weights, {0, bench.layout.n_weights}, 1e-6, 0.01);
  for (Index step = 0; step < steps; ++step) {
    const AdamStep update = adam.next_step(1e-3);
    const bool fused = bench.engine->applies_updates();
    bench.run(Mode::training, step, fused ? &update : nullptr);
    if (!fused) update.apply(0, bench.gradient);
  }
}

TEST(CpuEngineAdam, TwentyFusedStepsStayWithTorch) {
  for (const Case& c :
       {Case{"two blocks",
             {.n_hidden = 32, .n_layers = 2, .dispersion = Dispersion::gene_batch},
             {203, {3, 1, 7}},
             {},
             {37, 20}},
        Case{"scANVI", {.n_hidden = 32, .n_classes = 3}, {70, {2, 3}}, {}, {37, 20}, 0, {30, 10}},
        Case{"embedding",
             {.n_hidden = 32,
              .gene_likelihood = Likelihood::nb,
              .encode_covariates = true,
              .batch_representation = BatchRepresentation::embedding}}}) {
    Bench oracle(c);
    train(oracle, 20);
    on_every_target(c, [&](Bench& bench) {
      train(bench, 20);
      expect_tensors_close(bench.layout, bench.weights, oracle.weights);
    });
  }
}

TEST(CpuEngineMemory, NothingIsAllocatedAfterTheFirstStep) {
  for (const Case& c : cases()) {
    Bench bench(c, 2);
    Adam adam(bench.weights, {0, bench.layout.n_weights}, 1e-6, 0.01);
    bench.run(Mode::training);
    const Index before = allocations();
    ASSERT_GT(before, 0);
    for (Index& number : bench.numbers) number += 1000;
    const AdamStep update = adam.next_step(1e-3);
    bench.run(Mode::training, 1, &update);
    bench.engine->run(bench.blocks, {});
    EXPECT_EQ(allocations(), before) << c.name;
  }
}

TEST(Engines, NoBlockGivesAGradientOfZeros) {
  for (const int threads : {0, 1}) {
    Bench bench(Case{}, threads);
    bench.blocks.clear();
    EXPECT_EQ(bench.run(Mode::training).cells, 0);
    EXPECT_THAT(bench.gradient, testing::Each(0));
  }
}

TEST(Engines, CpuIsTheDefaultAndTorchTakesTheRest) {
  const ModelOptions rare{.gene_likelihood = Likelihood::normal};
  EXPECT_EQ(choose_engine(EngineKind::automatic, {}, false), EngineKind::cpu);
  EXPECT_EQ(choose_engine(EngineKind::automatic, rare, false), EngineKind::torch);
  EXPECT_THAT([&] { choose_engine(EngineKind::cpu, rare, false); }, refuses("--gene-likelihood normal"));
  EXPECT_THAT([] { use_simd_target("avx9"); }, refuses("This processor has"));
}

}  // namespace
}  // namespace syncyte::test
