// The GPU module against the torch engine in double precision.
#include <cmath>
#include <numeric>

#include "checks.hpp"
#include "engine/torch_plugin.hpp"
#include "kernels/gpu/machine.hpp"
#include "network/tensors.hpp"

extern "C" syncyte::TorchEngineFactory syncyte_make_torch_engine;

namespace syncyte::test {
namespace {

void expect_same(const std::string& difference) {
  expect(difference.empty(), "no difference, but " + difference);
}

std::unique_ptr<Engine> make_oracle(const EngineSetup& setup) {
  return std::unique_ptr<Engine>(syncyte_make_torch_engine(setup, Arithmetic::float64));
}

GpuOptions torch_on_gpu() {
  return {.make_other_engine = make_oracle};
}

EngineMaker on_gpu(const Case& c, const GpuOptions& options) {
  return [&c, &options](const EngineSetup& setup) {
    return gpu().make_engine(setup, std::ssize(c.block_sizes), options);
  };
}

void compare_passes(const Case& c, const GpuOptions& options) try {
  Bench oracle(c, make_oracle);
  Bench bench(c, on_gpu(c, options));
  LossTerms terms;
  for (const Mode mode : {Mode::training, Mode::evaluation}) {
    const LossTerms expected = oracle.run(mode);
    terms = bench.run(mode);
    expect_same(compare_pass(bench, terms, oracle, expected));
  }
  expect_same(compare_values(bench.encode(), oracle.encode(), "means and variances"));
  const LossTerms without_gradient = bench.engine->run(bench.blocks, bench.pass(Mode::evaluation));
  expect(without_gradient.reconstruction == terms.reconstruction,
         "the same loss with and without a gradient");
} catch (const std::exception& error) {
  fail("{}: {}", c.name, error.what());
}

const Case& two_blocks() {
  static const Case model{"two blocks",
                          {.n_hidden = 32, .n_layers = 2, .dispersion = Dispersion::gene_batch},
                          {103, {3, 1, 7}},
                          {},
                          {13, 6}};
  return model;
}

void gradients() {
  for (const Case& c : cases()) compare_passes(c, {});
}

// Rows that do not stay in shared memory.
void wide_gradients() {
  for (const bool has_size_factor : {false, true}) {
    for (const Dispersion dispersion : {Dispersion::gene_batch, Dispersion::gene_cell})
      compare_passes({"wide",
                      {.n_hidden = 6, .dispersion = dispersion},
                      {4099, {2, 1}, 0, has_size_factor},
                      {0.05F},
                      {5, 3}},
                     {});
  }
}

void torch_gradients() {
  compare_passes(two_blocks(), torch_on_gpu());
}

void reduced_precision() {
  Bench oracle(two_blocks(), make_oracle);
  const double expected = oracle.run(Mode::training).loss(1);
  // Ten times the rounding of one factor.
  for (const auto& [precision, bound] :
       {std::pair{Precision::tf32, 10 * 0x1p-11}, {Precision::bf16, 10 * 0x1p-8}}) {
    const double loss = Bench(two_blocks(), on_gpu(two_blocks(), {precision})).run(Mode::training).loss(1);
    expect(std::abs(loss / expected - 1) < bound, "a loss within the precision's rounding");
  }
}

struct Course {
  const Case& model = two_blocks();
  GpuOptions options;
  bool keeps_cells = true;
  float gradient_clip = 0;
  Index steps = 20;
  Mode mode = Mode::training;
};

// A learner with one rank's NCCL, and the arrays that it saves to.
struct Pupil {
  explicit Pupil(const Course& course)
      : bench(course.model, nullptr), mode(course.mode), first(bench.layout.n_weights), second(first) {
    LearnerSetup setup{bench.layout,
                       bench.prior,
                       bench.cells,
                       std::ranges::max(course.model.block_sizes),
                       std::ssize(bench.blocks) + 1,
                       bench.team,
                       mode,
                       course.gradient_clip};
    if (course.keeps_cells)
      setup.for_each_block = [this](const auto& visit) { std::ranges::for_each(bench.blocks, visit); };
    learner = gpu().make_learner(setup, course.options);
    learner->connect({.use_nccl = true, .stall_seconds = 120, .broadcast = [](Bytes& /*bytes*/) {}});
    learner->load(snapshot());
  }

  Snapshot snapshot() {
    return {bench.weights, first, second, bench.statistics, {0, bench.layout.n_weights}};
  }

  // Every third step is short of a block.
  static std::span<const CellList> blocks_of(const Bench& bench, Index step) {
    return std::span(bench.blocks).first(step % 3 == 2 ? 1 : bench.blocks.size());
  }

  StepOrder order(Index step) const {
    const auto blocks = blocks_of(bench, step);
    return {blocks, std::ssize(bench.numbers), std::ssize(blocks), bench.pass(mode, step),
            AdamRule::at(step + 1, 1e-3, 1e-6, 0.01)};
  }

  Bench bench;
  Mode mode;
  std::vector<float> first, second;
  std::unique_ptr<GpuLearner> learner;
};

// Adam by its definition. Returns the sum of the losses.
double train_oracle(Bench& oracle, const Course& course) {
  std::vector<double> p(oracle.weights.size());
  std::vector<double> q(p.size());
  const std::vector<CellList> all_blocks = oracle.blocks;
  double loss = 0;
  for (Index step = 0; step < course.steps; ++step) {
    oracle.blocks.assign(all_blocks.begin(),
                         all_blocks.begin() + (step % 3 == 2 ? 1 : std::ssize(all_blocks)));
    loss += oracle.run(course.mode, step).loss(oracle.pass(course.mode).kl_weight);
    const double length = std::sqrt(
        std::inner_product(oracle.gradient.begin(), oracle.gradient.end(), oracle.gradient.begin(), 0.0));
    expect(length > course.gradient_clip, "a gradient long enough to be clipped");
    for (std::size_t i = 0; i < p.size(); ++i) {
      const double g = oracle.gradient[i] * (course.gradient_clip > 0 ? course.gradient_clip / length : 1) +
                       1e-6 * oracle.weights[i];
      p[i] = 0.9 * p[i] + 0.1 * g;
      q[i] = 0.999 * q[i] + 0.001 * g * g;
      if (oracle.layout.frozen_rows.empty() || oracle.layout.frozen_rows[i / panel_width] == 0)
        oracle.weights[i] -= 1e-3 * (p[i] / (1 - std::pow(0.9, step + 1))) /
                             (std::sqrt(q[i] / (1 - std::pow(0.999, step + 1))) + 0.01);
    }
    for (std::size_t i = 0; course.mode == Mode::training && i < oracle.statistics.size(); ++i) {
      oracle.statistics[i] += 0.01F * (oracle.block_statistics[i] / static_cast<float>(oracle.blocks.size()) -
                                       oracle.statistics[i]);
    }
  }
  return loss;
}

AlignedVector<float> compare_training(const Course& course) {
  Pupil pupil(course);
  for (Index step = 0; step < course.steps; ++step)
    expect(!pupil.learner->step(pupil.order(step)).diverged, "finite steps");
  expect(!pupil.learner->finish().diverged, "finite last steps");
  pupil.learner->save(pupil.snapshot());
  expect(pupil.learner->facts().counts_on_device == (course.keeps_cells && !course.options.make_other_engine),
         "the counts where they were put");

  Bench oracle(course.model, make_oracle);
  expect(std::abs(pupil.learner->take_sums().weighted_loss / train_oracle(oracle, course) - 1) < 1e-5,
         "the oracle's losses");
  expect_same(compare_tensors(oracle.layout, pupil.bench.weights, oracle.weights));
  expect_same(compare_values(pupil.bench.statistics, oracle.statistics, "the running statistics"));
  return pupil.bench.weights;
}

void training() {
  expect(compare_training({}) == compare_training({.keeps_cells = false}),
         "the same bits from kept cells and from the ring");
  compare_training({.gradient_clip = 0.5F, .steps = 5});
  compare_training(
      {.model = {"scANVI", {.n_hidden = 24, .n_classes = 3}, {50, {2, 3}}, {}, {9, 7}, 0, {8, 4}},
       .steps = 4});
  compare_training(
      {.model =
           {"mapping", {.n_hidden = 70, .encode_covariates = true}, {90, {4, 3, 5}}, {}, {9, 4}, 0, {}, true},
       .steps = 3,
       .mode = Mode::evaluation});
}

void torch_training() {
  compare_training({.options = torch_on_gpu(), .steps = 6});
}

void overlapped_sum() {
  compare_training({.model = {"large", {}, {6000, {2, 1}}, {0.01F}, {5}}, .steps = 2});
}

void votes_and_failures() {
  Pupil pupil({});
  const AlignedVector<float> before = pupil.bench.weights;
  StepOrder order = pupil.order(0);
  order.votes.stop = true;
  order.pass.loss_scale = INFINITY;
  pupil.learner->step(order);
  StepNews news = pupil.learner->finish();
  expect(news.diverged && news.votes.stop && !news.votes.checkpoint && std::isfinite(news.loss.value_or(NAN)),
         "news of a gradient that is not finite, and of a vote");
  order = pupil.order(0);
  order.failed = true;
  pupil.learner->step(order);
  expect(pupil.learner->finish().diverged, "news of a failure");
  pupil.learner->save(pupil.snapshot());
  expect(pupil.bench.weights == before, "weights that neither step has changed");
}

// Each byte of a row is spoilt in turn. The GPU must refuse the rows that the host refuses.
void damaged_rows() {
  struct Spoiling final : CellSource {
    const CountCode& code() const override { return cells.code(); }
    Index max_nonzeros_per_cell() const override { return cells.max_nonzeros_per_cell(); }
    Index max_row_bytes() const override { return cells.max_row_bytes(); }
    void locate(CodedBlock& block) override {
      cells.locate(block);
      row.assign(block.rows[0].begin(), block.rows[0].end());
      row[1 + place % (row.size() - 1)] ^= static_cast<std::uint8_t>(0x80U + 37 * place);
      block.rows[0] = row;
    }
    RandomCells cells{{90, {1, 1}}, {0.5F, 0.1F, 0.1F}};
    Bytes row;
    std::size_t place = 0;
  } source;
  Bench bench({"damaged",
               {.n_hidden = 2, .n_latent = 1, .gene_likelihood = Likelihood::poisson},
               {90, {1, 1}},
               {},
               {1}},
              nullptr);
  const auto engine = gpu().make_engine(
      {bench.layout, bench.prior, bench.weights, bench.statistics, source, 1, bench.team}, 1, {});
  Index refused = 0;
  for (; source.place < 100; ++source.place) {
    const bool is_scored = std::isfinite(engine->run(bench.blocks, {}).reconstruction);
    try {
      Block(bench.layout.data, 1, 90).read(source, bench.blocks[0], bench.team);
    } catch (const MalformedBytes&) {
      expect(!is_scored, "no loss from a damaged row");
      ++refused;
    }
  }
  expect(refused > 20, "many rows that the host refuses");
}

void too_large() {
  Bench bench({"large", {}, {5000, {1, 1}}}, nullptr);
  try {
    gpu().make_engine(
        {bench.layout, bench.prior, bench.weights, bench.statistics, bench.cells, 1 << 14, bench.team},
        1 << 10, {});
  } catch (const InputError& error) {
    return expect(std::string_view(error.what()).find("TB on the GPU") != std::string_view::npos,
                  "the size in the message");
  }
  fail("expected a refusal");
}

}  // namespace

std::vector<Check> module_checks() {
  return {{"kernels", on_gpu::check_all_kernels},
          {"gradients", gradients},
          {"wide_gradients", wide_gradients},
          {"torch_gradients", torch_gradients},
          {"reduced_precision", reduced_precision},
          {"training", training},
          {"torch_training", torch_training},
          {"overlapped_sum", overlapped_sum},
          {"votes_and_failures", votes_and_failures},
          {"damaged_rows", damaged_rows},
          {"too_large", too_large}};
}

}  // namespace syncyte::test
