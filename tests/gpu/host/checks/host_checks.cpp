// What a step costs, by the stand-ins' counts; and the stand-ins themselves.
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/checks.hpp"
#include "host_gpu.hpp"
#include "training/devices/speed_trial.hpp"

namespace syncyte::test {
namespace {

struct Cost {
  host_gpu::Counts step;
  host_gpu::Counts validation;
};

constexpr Index block_cells = 8;

// A cell has about two nonzeros, whatever the genes.
Cost cost_of(SpeedShape shape, Index blocks, Index n_genes) {
  shape.data.n_genes = n_genes;
  shape.density = 1 / static_cast<float>(n_genes);
  shape.block_cells = block_cells;
  shape.n_cells = 360;
  host_gpu::counts() = {};
  ThreadTeam team(1);
  SpeedTrial trial(shape, blocks, team);
  const auto learner = gpu().make_learner(trial.setup(), {});
  learner->connect({});
  learner->load(trial.start());
  const host_gpu::Counts before = std::exchange(host_gpu::counts(), {});
  expect(before.allocations > 0 && before.synchronizations > 0 && before.launches > 0, "counts that count");
  expect(before.unaligned_products == 0, "aligned products");

  const Step step = trial.sampler().draw(0);
  learner->step({.cells = step.cells,
                 .blocks = step.blocks,
                 .pass = {Mode::training},
                 .adam = AdamRule::at(1, 1e-3, 0, 0.01),
                 .own_draws = step.own_draws});
  learner->finish();
  const host_gpu::Counts of_step = std::exchange(host_gpu::counts(), {});
  BlockSeries validating = trial.sampler().validation_blocks();
  validating.size = 2 * blocks;
  expect(learner->validate(validating, {}).cells == static_cast<double>(2 * step.cells),
         "every cell validated");
  return {of_step, std::exchange(host_gpu::counts(), {})};
}

void hold_launches(const SpeedShape& shape, long nodes, long chain) {
  const auto [step, validation] = cost_of(shape, 2, 200);
  expect(
      step.allocations == 0 && step.synchronizations == 0 && step.launches == 0 && step.graph_launches == 1,
      "one graph for a step, with no allocation, synchronisation or other launch");
  expect(step.graph_nodes <= nodes && step.longest_chain <= chain,
         fmt::format("fewer launches for {} than {}, in a chain of {}", shape.name, step.graph_nodes,
                     step.longest_chain));
  expect(step.bytes_sent <= 512, "a draw for each block, and no cells");
  expect(validation.graph_launches == 2 && validation.launches == 0 && validation.synchronizations <= 2,
         "a graph for each step's worth of validation, and no wait but for the copy of its sum");
}

void launch_budgets() {
  hold_launches(usual_shapes()[0], 20, 14);
  hold_launches(usual_shapes()[1], 31, 22);
}

// What a further block moves for a further gene is the passes over a cell's dense row. Three of the kernels'
// are over the biases and the dispersions, which all cells share.
void byte_budgets() {
  std::vector<host_gpu::Counts> steps;
  for (const Index n_genes : {256, 1280}) {
    for (const Index blocks : {1, 2}) steps.push_back(cost_of(usual_shapes()[0], blocks, n_genes).step);
  }
  const auto hold = [&](long host_gpu::Counts::* bytes, double budget, std::string_view what) {
    const long more = (steps[3].*bytes - steps[2].*bytes) - (steps[1].*bytes - steps[0].*bytes);
    const double passes = static_cast<double>(more) / (block_cells * 1024 * sizeof(float));
    expect(std::abs(passes - budget) < 0.5,
           fmt::format("{} passes {}, and not {:.2f}", budget, what, passes));
  };
  hold(&host_gpu::Counts::vector_bytes, 12, "of kernels, 16 bytes at a time");
  hold(&host_gpu::Counts::other_bytes, 0, "in narrower loads");
  hold(&host_gpu::Counts::product_bytes, 7, "of products");
}

void speed_trial() {
  ThreadTeam team(1);
  SpeedTrial trial({"small", {.n_hidden = 8}, {20, {2, 1}}, 0.5F, 16, 80}, 2, team);
  const auto learner = gpu().make_learner(trial.setup(), {});
  learner->connect({});
  expect(trial.cells_per_second(*learner, 0.5) > 0 && learner->draws_cells(),
         "a speed, with cells that the GPU draws");
}

// No size here is a multiple of four.
void odd_sizes_are_aligned() {
  host_gpu::counts() = {};
  Bench({"odd",
         {.n_hidden = 7, .n_latent = 3, .n_layers = 2, .encode_covariates = true, .n_classes = 3},
         {53, {2, 3}, 1},
         {},
         {5}},
        [](const EngineSetup& setup) { return gpu().make_engine(setup, 1, {}); })
      .run(Mode::training);
  expect(host_gpu::counts().product_bytes > 0 && host_gpu::counts().unaligned_products == 0,
         "aligned products");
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

}  // namespace

std::vector<Check> host_checks() {
  return {{"stand_ins_refuse", stand_ins_refuse},
          {"launch_budgets", launch_budgets},
          {"byte_budgets", byte_budgets},
          {"speed_trial", speed_trial},
          {"odd_sizes_are_aligned", odd_sizes_are_aligned}};
}

}  // namespace syncyte::test
