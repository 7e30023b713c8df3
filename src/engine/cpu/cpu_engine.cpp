#include "engine/cpu/gene_order.hpp"
#include "engine/cpu/kernels/subnormals.hpp"
#include "engine/cpu/network.hpp"
#include "engine/engines.hpp"

namespace syncyte {
namespace cpu {
namespace {

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(const EngineSetup& setup)
      : setup_(setup),
        block_(setup.layout.data, setup.max_block_cells, setup.cells.max_nonzeros_per_cell()),
        gene_order_(setup.layout, setup.team.size()),
        network_({setup.layout, setup.max_block_cells, setup.cells.max_nonzeros_per_cell(), setup.team.size(),
                  setup.precision},
                 setup.library_prior),
        threads_(setup.team.size()) {}

  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override {
    std::ranges::fill(pass.statistics, 0);
    if (blocks.empty()) {
      std::ranges::fill(pass.gradient, 0);
      if (pass.update != nullptr) pass.update->apply(0, pass.gradient);
    }
    LossTerms total;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const auto add = [&](CellList cells, bool is_last, const auto& job) {
        on_block(cells, pass, i == 0, is_last,
                 [&](const Worker& worker) { threads_[worker.thread].terms = job(worker); });
        for (const ThreadState& thread : threads_) total += thread.terms;
      };
      const CellList labelled = pass.labelled_with(i);
      if (!labelled.empty()) {
        add(labelled, false,
            [&](const Worker& worker) { return network_.run_labelled(worker, std::ssize(blocks[i])); });
      }
      add(blocks[i], i + 1 == blocks.size(),
          [&](const Worker& worker) { return network_.run(worker, !labelled.empty()); });
    }
    return total;
  }

  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    on_block(cells, Pass{}, true, true,
             [&](const Worker& worker) { network_.latent_encoder().encode(worker, means, variances); });
  }

  bool applies_updates() const override { return true; }

  // Thread 0's, which stand for all because the threads keep in step.
  std::vector<PhaseTime> phase_times() const override {
    std::vector<PhaseTime> times;
    for (const char* name : names_of(Phase{})) {
      times.push_back({name, threads_[0].clock.seconds(static_cast<Phase>(times.size()))});
    }
    return times;
  }

 private:
  template <class Job>
  void on_block(CellList cells, const Pass& pass, bool is_first, bool is_last, const Job& job) {
    PhaseClock& clock = threads_[0].clock;
    clock.restart(!pass.gradient.empty());
    block_.read(setup_.cells, cells, setup_.team);
    gene_order_.apply(block_, setup_.team);
    clock.charge(Phase::read);
    setup_.team.run([&](int thread) {
      [[maybe_unused]] const FlushSubnormals flush;
      job(Worker{setup_.layout, setup_.weights.data(), setup_.statistics.data(), block_, pass, is_first,
                 is_last, setup_.team, thread, threads_[thread].clock});
    });
    clock.charge(Phase::wait);
  }

  struct alignas(cache_line_bytes) ThreadState {
    PhaseClock clock;
    LossTerms terms;
  };

  EngineSetup setup_;
  Block block_;
  GeneOrder gene_order_;
  Network network_;
  std::vector<ThreadState> threads_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> make_cpu_engine(const EngineSetup& setup) {
  return std::make_unique<cpu::CpuEngine>(setup);
}

}  // namespace syncyte
