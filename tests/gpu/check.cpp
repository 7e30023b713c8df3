// The GPU module against the torch engine in double precision. The same checks run on a GPU, where there is
// no test framework, and with ON_HOST on the stand-ins. Arguments pick checks by name.
#include <cmath>
#include <numeric>

#include "support/engine_cases.hpp"
#include "syncyte/core/tensors.hpp"
#include "syncyte/reducer/gpu_module.hpp"
#include "torch/plugin.hpp"

#ifdef ON_HOST
#include <sys/wait.h>
#include <unistd.h>

#include "host_gpu.hpp"
#endif

extern "C" syncyte::TorchEngineFactory syncyte_make_torch_engine;

namespace syncyte::test {
namespace {

GpuModule& gpu() {
  return *syncyte_gpu_module();
}

void expect(bool holds, std::string_view what) {
  if (!holds) fail("expected {}", what);
}

void expect_same(const std::string& difference) {
  expect(difference.empty(), "no difference, but " + difference);
}

std::unique_ptr<Engine> make_oracle(const EngineSetup& setup) {
  return std::unique_ptr<Engine>(syncyte_make_torch_engine(setup, Arithmetic::float64));
}

#ifdef ON_HOST
// LibTorch on the CPU plays LibTorch on the GPU, and so may touch the GPU's memory.
class TorchAsDevice final : public Engine {
 public:
  explicit TorchAsDevice(EngineSetup setup) {
    expect(std::exchange(setup.gpu, {}) == host_gpu::device(), "the torch engine on the rank's GPU");
    torch_ = make_oracle(setup);
  }
  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override {
    const host_gpu::AsDevice scope;
    return torch_->run(blocks, pass);
  }
  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    const host_gpu::AsDevice scope;
    torch_->encode(cells, means, variances);
  }
  std::vector<PhaseTime> phase_times() const override { return torch_->phase_times(); }

 private:
  std::unique_ptr<Engine> torch_;
};

GpuOptions torch_on_gpu() {
  return {
      .make_other_engine = [](const EngineSetup& setup) { return std::make_unique<TorchAsDevice>(setup); }};
}
#else
GpuOptions torch_on_gpu() {
  return {.make_other_engine = make_oracle};
}
#endif

EngineMaker on_gpu(const Case& c, const GpuOptions& options) {
  return [&c, &options](const EngineSetup& setup) {
    return gpu().make_engine(setup, std::ssize(c.block_sizes), options);
  };
}

void compare_passes(const Case& c, const GpuOptions& options) try {
  Bench oracle(c, make_oracle);
  Bench bench(c, on_gpu(c, options));
  for (const Mode mode : {Mode::training, Mode::evaluation}) {
    const LossTerms expected = oracle.run(mode);
    expect_same(compare_pass(bench, bench.run(mode), oracle, expected));
  }
  expect_same(compare_values(bench.encode(), oracle.encode(), "means and variances"));
  const LossTerms without_gradient = bench.engine->run(bench.blocks, bench.pass(Mode::evaluation));
  expect(without_gradient.reconstruction == bench.run(Mode::evaluation).reconstruction,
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

#ifdef ON_HOST
void one_graph_a_step() {
  for (const bool keeps_cells : {false, true}) {
    Pupil pupil({.keeps_cells = keeps_cells});
    const host_gpu::Counts before = std::exchange(host_gpu::counts(), {});
    expect(before.allocations > 0 && before.synchronizations > 0 && before.launches > 0, "counts that count");
    for (Index step = 0; step < 7; ++step) pupil.learner->step(pupil.order(step));
    pupil.learner->finish();
    const host_gpu::Counts during = host_gpu::counts();
    expect(during.allocations == 0 && during.synchronizations == 0 && during.launches == 0,
           "no allocation, synchronisation or launch in a step");
    expect(during.graph_launches == 7 && during.sums == 7, "a graph and a sum for each step");
  }
}

void wrong_kernel(bool diverges, float* out) {
  if (diverges && threadIdx.x == 0) return;
  __syncthreads();
  out[blockIdx.x] = 1;
}

// The stand-ins themselves: each of these mistakes must end the process, and doing nothing must not.
void stand_ins_refuse() {
  cudaStream_t stream = nullptr;
  float* array = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(reinterpret_cast<void**>(&array), 4 * sizeof(float));
  const auto run = [&](unsigned blocks, bool diverges, float* out) {
    const cudaLaunchConfig_t config{blocks, 64, stream};
    cudaLaunchKernelEx(&config, wrong_kernel, diverges, out);
    cudaStreamSynchronize(stream);
  };
  const auto capture = [&] { cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal); };
  std::vector<float> on_host(4);
  void* more = nullptr;
  const std::vector<std::function<void()>> deeds{[&] { run(4, false, array); },
                                                 [&] { run(5, false, array); },
                                                 [&] { run(4, true, array); },
                                                 [&] { run(4, false, on_host.data()); },
                                                 [&] { *static_cast<volatile float*>(array) = 1; },
                                                 [&] { capture(), cudaMalloc(&more, 4); },
                                                 [&] { capture(), cudaStreamSynchronize(stream); },
                                                 [] { cudaSetDevice(0); }};
  for (std::size_t i = 0; i < deeds.size(); ++i) {
    const pid_t child = fork();
    if (child == 0) {
      close(STDERR_FILENO);
      deeds[i]();
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    expect((status == 0) == (i == 0),
           fmt::format("the stand-ins to {} deed {}", i == 0 ? "allow" : "refuse", i));
  }
}
#endif

constexpr auto checks = std::to_array<std::pair<std::string_view, void (*)()>>({
#ifdef ON_HOST
    {"stand_ins_refuse", stand_ins_refuse},
    {"one_graph_a_step", one_graph_a_step},
#endif
    {"gradients", gradients},
    {"torch_gradients", torch_gradients},
    {"reduced_precision", reduced_precision},
    {"training", training},
    {"torch_training", torch_training},
    {"overlapped_sum", overlapped_sum},
    {"votes_and_failures", votes_and_failures},
    {"damaged_rows", damaged_rows},
    {"too_large", too_large}});

int run_checks(std::span<char*> names) {
  // The last GPU, so that anything which strays to the first shows.
  fmt::print("{}; {}\n", gpu().bind(gpu().count_gpus() - 1).name, gpu().versions());
  int passed = 0;
  int failed = 0;
  for (const auto& [name, check] : checks) {
    if (!names.empty() && std::ranges::count(names, name) == 0) continue;
    try {
      check();
      ++passed;
    } catch (const std::exception& error) {
      fmt::print("{} FAILED: {}\n", name, error.what());
      ++failed;
    }
  }
  fmt::print("{} passed, {} failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace syncyte::test

int main(int argc, char** argv) try {
  return syncyte::test::run_checks({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
