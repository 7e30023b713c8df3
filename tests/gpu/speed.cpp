// Training speed of the cuda and torch engines on one GPU, on the five shapes, as rows of a table. Each
// figure is of whole steps, from choosing the cells to the update, with NCCL's sum over one rank.
#include <numeric>

#include "support/engine_cases.hpp"
#include "syncyte/core/permutation.hpp"
#include "syncyte/core/stopwatch.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/reducer/gpu_module.hpp"
#include "torch/plugin.hpp"

extern "C" syncyte::TorchEngineFactory syncyte_make_torch_engine;

namespace syncyte::test {
namespace {

constexpr Index n_cells = 8192;
constexpr double seconds_to_time = 1.5;

// Random cells, drawn once.
class StoredCells final : public CellSource {
 public:
  StoredCells(CellSource& source, const DataShape& shape)
      : numbers_(n_cells), all_(shape, n_cells), code_(source.code()) {
    std::iota(numbers_.begin(), numbers_.end(), 0);
    all_.cells = numbers_;
    source.locate(all_);
    for (const ByteView row : all_.rows) {
      max_nonzeros_ = std::max(max_nonzeros_, CountCode::nonzeros(row));
      max_bytes_ = std::max(max_bytes_, std::ssize(row));
    }
  }

  CellList numbers() const { return numbers_; }
  const CountCode& code() const override { return code_; }
  Index max_nonzeros_per_cell() const override { return max_nonzeros_; }
  Index max_row_bytes() const override { return max_bytes_; }

  void locate(CodedBlock& block) override {
    const Index n_codes = all_.shape.n_code_columns();
    for (Index i = 0; i < block.size(); ++i) {
      block.rows[i] = all_.rows[block.cells[i]];
      block.scale[i] = all_.scale[block.cells[i]];
      std::copy_n(&all_.codes[block.cells[i] * n_codes], n_codes, &block.codes[i * n_codes]);
    }
  }

 private:
  std::vector<Index> numbers_;
  CodedBlock all_;
  CountCode code_;
  Index max_nonzeros_ = 0;
  Index max_bytes_ = 0;
};

std::vector<Case> benchmark_shapes() {
  using enum Likelihood;
  const ModelOptions brain{.n_layers = 2, .dispersion = Dispersion::gene_batch};
  return {{"brain", brain, {2000, {3, 1, 40}}, {0.145F}, {128}},
          {"whole", brain, {36'601, {3, 1, 40}}, {0.137F}, {128}},
          {"census",
           {.n_latent = 50, .n_layers = 2, .gene_likelihood = nb},
           {8000, {11'000, 1}},
           {0.145F},
           {1024}},
          {"reference",
           {.n_latent = 30,
            .n_layers = 2,
            .gene_likelihood = nb,
            .use_batch_norm = Stacks::none,
            .use_layer_norm = Stacks::both,
            .encode_covariates = true,
            .deeply_inject_covariates = false},
           {2000, {40, 1}},
           {0.145F},
           {128}},
          {"screen", {.gene_likelihood = nb}, {62'710, {1, 1}, 0, true}, {0.064F}, {128}}};
}

void time_training(const Case& c, Bench& bench, StoredCells& cells, Index n_blocks,
                   const GpuOptions& options) {
  const Index block_cells = c.block_sizes[0];
  const auto for_each_block = [&](const auto& visit) {
    for (Index first = 0; first < n_cells; first += block_cells)
      visit(cells.numbers().subspan(first, block_cells));
  };
  const auto learner =
      syncyte_gpu_module()->make_learner({bench.layout, bench.prior, cells, block_cells, n_blocks, bench.team,
                                          Mode::training, 0, for_each_block},
                                         options);
  learner->connect({.use_nccl = true, .broadcast = [](Bytes& /*bytes*/) {}});
  learner->load({.weights = bench.weights, .statistics = bench.statistics});

  std::vector<Index> chosen(n_blocks * block_cells);
  std::vector<CellList> blocks(n_blocks);
  for (Index b = 0; b < n_blocks; ++b) blocks[b] = std::span(chosen).subspan(b * block_cells, block_cells);
  Index steps = 0;
  // Returns the mean loss.
  const auto train_for = [&](double seconds) {
    for (const Stopwatch watch; watch.seconds() < seconds; ++steps) {
      const Permutation order(n_cells, steps);
      for (Index i = 0; i < std::ssize(chosen); ++i) chosen[i] = order(i);
      const Pass pass{Mode::training, Noise(0, Purpose::training, steps), 1,
                      1 / static_cast<float>(chosen.size())};
      learner->step({blocks, std::ssize(chosen), n_blocks, pass, AdamRule::at(steps + 1, 1e-3, 1e-6, 0.01)});
    }
    learner->finish();
    const StepSums sums = learner->take_sums();
    return sums.weighted_loss / sums.terms.cells;
  };
  const double first_loss = train_for(0.3);
  const Index warm_steps = steps;
  const Stopwatch watch;
  const double loss = train_for(seconds_to_time);
  const double speed = static_cast<double>((steps - warm_steps) * std::ssize(chosen)) / watch.seconds();
  if (!(loss < first_loss)) fail("{}: the loss went from {} to {}", c.name, first_loss, loss);

  std::string phases;
  for (const PhaseTime& phase : learner->facts().phases)
    phases += fmt::format("{} {:.0f} ", phase.name, 1e6 * phase.seconds / static_cast<double>(steps));
  fmt::print("| `{}` | {} | {} | {} | {} | {}|\n", c.name, options.make_other_engine ? "torch" : "cuda",
             name_of(options.precision), n_blocks, with_commas(std::llround(speed)), phases);
}

void time_shapes() {
  const GpuInfo gpu = syncyte_gpu_module()->bind(syncyte_gpu_module()->count_gpus() - 1);
  fmt::print(
      "{}\n\n| Shape | Engine | Precision | K | Cells/s | Microseconds a step |\n| --- | --- | --- | --- | "
      "--- | --- |\n",
      gpu.name);
  const auto make_torch = [](const EngineSetup& setup) {
    return std::unique_ptr<Engine>(syncyte_make_torch_engine(setup, Arithmetic::float32));
  };
  for (const Case& c : benchmark_shapes()) {
    Bench bench(c, nullptr);
    StoredCells cells(bench.cells, c.data);
    time_training(c, bench, cells, 1, {.make_other_engine = make_torch});
    for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
      if (precision != Precision::fp32 && gpu.compute_capability < 80) continue;
      for (const Index n_blocks : {Index{1}, 4096 / c.block_sizes[0]})
        time_training(c, bench, cells, n_blocks, {precision});
    }
  }
}

}  // namespace
}  // namespace syncyte::test

int main() try { syncyte::test::time_shapes(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
