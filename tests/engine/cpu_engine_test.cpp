// The cpu engine against the torch engine in double precision, which tests/parity holds to scvi-tools.
#include <gmock/gmock.h>

#include "engine/engines.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/engine_cases.hpp"

namespace syncyte::test {
namespace {

std::unique_ptr<Engine> make_oracle(const EngineSetup& setup) {
  return make_torch_engine(setup, Arithmetic::float64);
}

// Runs `check(cpu bench)` on every instruction set, with one thread and with three.
template <class Check>
void on_every_target(const Case& c, const Check& check) {
  for (const std::string& target : simd_targets()) {
    use_simd_target(target);
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(fmt::format("{}; {}, {} threads", c.name, target, threads));
      Bench bench(c, make_cpu_engine, threads);
      check(bench);
    }
  }
  use_simd_target(simd_targets()[0]);
}

class CpuEngine : public testing::TestWithParam<Mode> {};
INSTANTIATE_TEST_SUITE_P(TrainingAndEvaluation, CpuEngine, testing::Values(Mode::training, Mode::evaluation));

TEST_P(CpuEngine, LossAndEveryGradientMatchTorch) {
  for (const Case& c : cases()) {
    Bench oracle(c, make_oracle);
    const LossTerms expected = oracle.run(GetParam());
    on_every_target(c, [&](Bench& bench) {
      const LossTerms terms = bench.run(GetParam());
      EXPECT_EQ(compare_pass(bench, terms, oracle, expected), "");
      const Pass loss_only{.mode = GetParam(), .noise = Noise(1, Purpose::training, 0)};
      EXPECT_EQ(bench.engine->run(bench.blocks, loss_only).reconstruction, terms.reconstruction);
    });
  }
}

TEST(CpuEngineEncoder, MatchesTorch) {
  for (const Case& c : cases()) {
    Bench oracle(c, make_oracle);
    const auto expected = oracle.encode();
    on_every_target(c, [&](Bench& bench) {
      EXPECT_EQ(compare_values(bench.encode(), expected, "means and variances"), "");
    });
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

// The layers are narrow, because among many ReLUs one changes sign through rounding, and its weights part.
TEST(CpuEngineAdam, TwentyFusedStepsStayWithTorch) {
  ModelOptions linear = defaults_of(ModelKind::linear);
  linear.n_hidden = 32;
  ModelOptions totalvi = defaults_of(ModelKind::totalvi);
  totalvi.n_hidden = 16;
  totalvi.has_adversary = true;
  for (const Case& c :
       {Case{"two blocks",
             {.n_hidden = 32, .n_layers = 2, .dispersion = Dispersion::gene_batch},
             {203, {3, 1, 7}},
             {},
             {37, 20}},
        Case{"scANVI", {.n_hidden = 32, .n_classes = 3}, {70, {2, 3}}, {}, {37, 20}, 0, {30, 10}},
        Case{"linear", linear, {70, {2, 1}}, {}, {37, 20}},
        Case{"totalVI", totalvi, {70, {2, 1}, 0, false, 9}, {}, {37, 20}},
        Case{"embedding",
             {.n_hidden = 32,
              .gene_likelihood = Likelihood::nb,
              .encode_covariates = true,
              .batch_representation = BatchRepresentation::embedding}}}) {
    Bench oracle(c, make_oracle);
    train(oracle, 20);
    on_every_target(c, [&](Bench& bench) {
      train(bench, 20);
      EXPECT_EQ(compare_tensors(bench.layout, bench.weights, oracle.weights), "");
    });
  }
}

TEST(CpuEngineMemory, NothingIsAllocatedAfterTheFirstStep) {
  for (const Case& c : cases()) {
    Bench bench(c, make_cpu_engine, 2);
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

// A race would show as a result that varies; more threads than cores make the system vary their order.
TEST(CpuEngineThreads, RepeatedRunsGiveTheSameBits) {
  const Case c{"raced",
               {.n_hidden = 70, .n_layers = 2, .dispersion = Dispersion::gene_batch, .n_classes = 3},
               {400, {3, 3, 7}},
               {},
               {20, 9},
               0,
               {8, 5}};
  const auto trained = [&] {
    Bench bench(c, make_cpu_engine, 5);
    train(bench, 3);
    return bench.weights;
  };
  const auto first = trained();
  for (int run = 0; run < 30; ++run) ASSERT_TRUE(trained() == first) << run;
}

TEST(Engines, NoBlockGivesAGradientOfZeros) {
  for (const auto make : {make_oracle, make_cpu_engine}) {
    Bench bench(Case{}, make);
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
