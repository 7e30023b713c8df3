// The cpu engine against the torch engine in double precision, which tests/parity holds to scvi-tools.
#include <gmock/gmock.h>

#include <numeric>

#include "engine/engines.hpp"
#include "network/tensors.hpp"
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

// Puts each hidden unit well to one side of its ReLU, where no rounding can turn its gradient on or off.
void steady_units(Bench& bench) {
  auto tensors = to_tensors(bench.layout, bench.weights, bench.statistics);
  for (Tensor& tensor : tensors) {
    if (tensor.name.find("fc_layers") == std::string::npos) continue;
    for (std::size_t i = 0; i < tensor.values.size(); ++i) {
      if (tensor.name.ends_with(".weight")) tensor.values[i] *= 0.2F;
      if (tensor.name.ends_with(".bias")) tensor.values[i] = i % 3 == 0 ? -1 : 1;
    }
  }
  from_tensors(bench.layout, tensors, bench.weights, bench.statistics);
}

// A factor is off by up to 2^-9 of its size, which is 1% of the spread of such a unit.
TEST_P(CpuEngine, Bf16StaysWithinItsRounding) {
  const auto in_bf16 = [](EngineSetup setup) {
    setup.precision = Precision::bf16;
    return make_cpu_engine(setup);
  };
  for (const Case& c : cases()) {
    Bench exact(c, make_cpu_engine);
    steady_units(exact);
    const double loss = exact.run(GetParam()).loss(1);
    const std::vector<float> expected = exact.trained_gradient();
    for (const int threads : {1, 3}) {
      Bench bench(c, in_bf16, threads);
      steady_units(bench);
      EXPECT_NEAR(bench.run(GetParam()).loss(1), loss, 0x1p-8 * std::abs(loss)) << c.name;
      double error = 0;
      for (std::size_t i = 0; const float value : bench.trained_gradient())
        error += std::pow(value - expected[i++], 2);
      const double length = std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0);
      EXPECT_LT(std::sqrt(error / length), 0.02) << c.name;
      if (c.options.n_hidden >= 32) {
        EXPECT_GT(error, 1e-10 * length) << c.name;
      }
    }
  }
}

// Narrower heads always take dense products.
TEST_P(CpuEngine, WideHeadsMatchTorchWhetherOrNotTheySkipZeros) {
  for (Case c : cases()) {
    if (c.data.n_genes == 0) continue;
    c.data.n_genes = 261;
    c.options.n_hidden = 70;
    Bench oracle(c, make_oracle);
    const LossTerms expected = oracle.run(GetParam());
    for (const bool skips : {false, true}) {
      const auto make = [&](EngineSetup setup) {
        setup.skips_zero_units = skips;
        return make_cpu_engine(setup);
      };
      Bench bench(c, make, 2);
      const LossTerms terms = bench.run(GetParam());
      EXPECT_EQ(compare_pass(bench, terms, oracle, expected), "") << c.name << ", skips: " << skips;
    }
  }
}

TEST_P(CpuEngine, ManyThreadsTakeSeveralBlocksAtOnce) {
  const auto side_by_side = [](EngineSetup setup) {
    setup.max_blocks = 8;
    return make_cpu_engine(setup);
  };
  const std::vector<Index> sizes{30, 21, 9, 17, 12};
  for (const Case& c :
       {Case{"fewer blocks than crews", {}, {203, {3, 4}}, {}, {20, 9}},
        Case{"scANVI", {.n_hidden = 40, .n_classes = 3}, {70, {2, 3}}, {}, sizes, 0, {8, 0, 5, 0, 7}}}) {
    Bench oracle(c, make_oracle);
    Bench bench(c, side_by_side, 34);
    EXPECT_FALSE(bench.engine->applies_updates());
    for (const int working : {34, 3}) {
      bench.team.crowding().set_working(working);
      const LossTerms terms = bench.run(GetParam());
      EXPECT_EQ(compare_pass(bench, terms, oracle, oracle.run(GetParam())), "") << c.name;
    }
    EXPECT_EQ(compare_values(bench.encode(), oracle.encode(), "means and variances"), "");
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

// A race would show as a result that varies; more threads than cores make the system vary their order. Nor
// may it matter how many threads do the five shares.
TEST(CpuEngineThreads, RepeatedRunsGiveTheSameBits) {
  const Case c{"raced",
               {.n_hidden = 70, .n_layers = 2, .dispersion = Dispersion::gene_batch, .n_classes = 3},
               {400, {3, 3, 7}},
               {},
               {20, 9},
               0,
               {8, 5}};
  const auto trained = [&](int working) {
    Bench bench(c, make_cpu_engine, 5);
    bench.team.crowding().set_working(working);
    train(bench, 3);
    return bench.weights;
  };
  const auto first = trained(5);
  for (int run = 0; run < 30; ++run) ASSERT_TRUE(trained(1 + run % 5) == first) << run;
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
