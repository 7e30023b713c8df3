// Training speed on one GPU, as rows of a table. Each figure is of whole steps, from choosing the cells to
// the update, with their share of validation. With the argument `more`, it takes the other four benchmark
// shapes, and with `kernels` it times each kernel alone.
#include "core/text.hpp"
#include "engine/torch_plugin.hpp"
#include "kernels/gpu/machine.hpp"
#include "reducer/gpu_module.hpp"
#include "training/devices/speed_trial.hpp"

extern "C" syncyte::TorchEngineFactory syncyte_make_torch_engine;

namespace syncyte::test {
namespace {

std::vector<SpeedShape> more_shapes() {
  using enum Likelihood;
  return {
      {"whole", usual_shapes()[1].options, {36'601, {3, 1, 40}}, 0.137F},
      {"census", {.n_latent = 50, .n_layers = 2, .gene_likelihood = nb}, {8000, {11'000, 1}}, 0.145F, 1024},
      {"reference",
       {.n_latent = 30,
        .n_layers = 2,
        .gene_likelihood = nb,
        .use_batch_norm = Stacks::none,
        .use_layer_norm = Stacks::both,
        .encode_covariates = true,
        .deeply_inject_covariates = false},
       {2000, {40, 1}}},
      {"screen", {.gene_likelihood = nb}, {62'710, {1, 1}, 0, true}, 0.064F}};
}

void time_training(const SpeedShape& shape, Index blocks, const GpuOptions& options) {
  ThreadTeam team(1);
  SpeedTrial trial(shape, blocks, team);
  const auto learner = syncyte_gpu_module()->make_learner(trial.setup(), options);
  learner->connect({});
  const double speed = trial.cells_per_second(*learner, 1);
  std::string phases;
  for (const PhaseTime& phase : learner->facts().phases)
    phases += fmt::format("{} {:.0f} ", phase.name, 1e6 * phase.seconds / static_cast<double>(trial.steps()));
  fmt::print("| `{}` | {} | {} | {} | {} | {}|\n", shape.name, options.make_other_engine ? "torch" : "cuda",
             name_of(options.precision), blocks, with_commas(std::llround(speed)), phases);
  std::fflush(stdout);
}

void time_shapes(bool takes_more) {
  const GpuInfo gpu = syncyte_gpu_module()->bind(syncyte_gpu_module()->count_gpus() - 1);
  const auto make_torch = [](const EngineSetup& setup) {
    return std::unique_ptr<Engine>(syncyte_make_torch_engine(setup, Arithmetic::float32));
  };
  for (const SpeedShape& shape : takes_more ? more_shapes() : usual_shapes()) {
    std::vector<Index> steps(usual_blocks.begin(), usual_blocks.end());
    if (takes_more) steps = {1, 4096 / shape.block_cells};
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
      if (precision != Precision::fp32 && gpu.compute_capability < 80) continue;
      for (const Index blocks : steps) time_training(shape, blocks, {precision});
    }
    time_training(shape, 1, {.make_other_engine = make_torch});
  }
}

}  // namespace
}  // namespace syncyte::test

int main(int argc, char** argv) try {
  const std::string_view part = argc > 1 ? argv[1] : "";
  if (part == "kernels") {
    syncyte_gpu_module()->bind(syncyte_gpu_module()->count_gpus() - 1);
    syncyte::test::on_gpu::time_all_kernels();
  } else {
    syncyte::test::time_shapes(part == "more");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
