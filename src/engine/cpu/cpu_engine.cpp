#include <deque>

#include "core/topology.hpp"
#include "engine/cpu/gene_order.hpp"
#include "engine/cpu/kernels/subnormals.hpp"
#include "engine/cpu/network.hpp"
#include "engine/engines.hpp"

namespace syncyte {
namespace cpu {
namespace {

// A thread needs about this many panels of genes to repay its barriers.
constexpr Index least_panels_per_thread = 8;

// A crew, and all that it needs for a block.
struct Station {
  Station(const EngineSetup& setup, Range own_threads, bool is_first)
      : threads(own_threads),
        crew(setup.team, static_cast<int>(threads.size())),
        block(setup.layout.data, setup.max_block_cells, setup.cells.max_nonzeros_per_cell()),
        network({setup.layout, setup.max_block_cells, setup.cells.max_nonzeros_per_cell(), crew.size(),
                 setup.precision, setup.skips_zero_units},
                setup.library_prior),
        gradient(is_first ? 0 : setup.layout.n_weights),
        statistics(is_first ? 0 : setup.layout.n_statistics) {}

  Range threads;
  Crew crew;
  Block block;
  Network network;
  // The first station has the pass's own.
  AlignedVector<float> gradient, statistics;
  Pass pass;
  bool is_first_block = true;
  bool is_last_block = true;
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(const EngineSetup& setup)
      : setup_(setup), gene_order_(setup.layout, setup.team.size()), threads_(setup.team.size()) {
    const Index n = std::min<Index>(blocks_at_once(setup.team.size()), setup.max_blocks);
    const Index most_threads = std::max<Index>(
        most_useful_threads, divide_up(setup.layout.data.n_genes, panel_width) / least_panels_per_thread);
    for (Index i = 0; i < n; ++i) {
      const Range threads = Range{0, setup.team.size()}.part(i, n);
      stations_.emplace_back(setup, threads.piece(0, most_threads), i == 0);
    }
  }

  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override {
    std::ranges::fill(pass.statistics, 0);
    if (blocks.empty()) {
      std::ranges::fill(pass.gradient, 0);
      if (pass.update != nullptr) pass.update->apply(0, pass.gradient);
    }
    hand_out(pass);
    const Range all{0, std::ssize(blocks)};
    const Index n = std::ssize(stations_);
    LossTerms total;
    for (Index round = 0; round < all.pieces(n); ++round) {
      const Range some = all.piece(round, n);
      const auto add = [&](bool are_labelled) {
        for (Index i = 0; i < n; ++i) {
          Station& station = stations_[i];
          const Index number = some.begin + i;
          station.block.cells = {};
          if (number < all.end)
            station.block.cells = are_labelled ? pass.labelled_with(number) : blocks[number];
          station.is_first_block = round == 0;
          station.is_last_block = !are_labelled && number + n >= all.end;
        }
        on_blocks([&](Index i, const Worker& worker) {
          Network& network = stations_[i].network;
          return are_labelled ? network.run_labelled(worker, std::ssize(blocks[some.begin + i]))
                              : network.run(worker, !pass.labelled_with(some.begin + i).empty());
        });
        for (const ThreadState& thread : threads_) total += thread.terms;
      };
      if (!pass.labelled.empty()) add(true);
      add(false);
    }
    add_up(std::min(n, all.size()), pass);
    return total;
  }

  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    hand_out({});
    for (Station& station : stations_) station.block.cells = {};
    stations_[0].block.cells = cells;
    on_blocks([&](Index i, const Worker& worker) {
      stations_[i].network.latent_encoder().encode(worker, means, variances);
      return LossTerms();
    });
  }

  bool applies_updates() const override { return stations_.size() == 1; }

  // Thread 0's, which stand for all because the threads keep in step.
  std::vector<PhaseTime> phase_times() const override {
    std::vector<PhaseTime> times;
    for (const char* name : names_of(Phase{})) {
      times.push_back({name, threads_[0].clock.seconds(static_cast<Phase>(times.size()))});
    }
    return times;
  }

 private:
  void hand_out(const Pass& pass) {
    for (Station& station : stations_) {
      station.pass = pass;
      if (&station == &stations_.front()) continue;
      station.pass.gradient = std::span(station.gradient).first(pass.gradient.size());
      station.pass.statistics = std::span(station.statistics).first(pass.statistics.size());
      std::ranges::fill(station.statistics, 0);
    }
  }

  // Each crew whose block has cells reads them and does the job.
  template <class Job>
  void on_blocks(const Job& job) {
    PhaseClock& clock = threads_[0].clock;
    clock.restart(!stations_[0].pass.gradient.empty());
    for (Station& station : stations_) {
      if (station.block.cells.empty()) continue;
      station.block.read(setup_.cells, station.block.cells, setup_.team);
      gene_order_.apply(station.block, setup_.team);
    }
    clock.charge(Phase::read);
    setup_.team.share_out([&](int thread) {
      [[maybe_unused]] const FlushSubnormals flush;
      ThreadState& own = threads_[thread];
      own.terms = {};
      for (Index i = 0; i < std::ssize(stations_); ++i) {
        Station& at = stations_[i];
        if (!at.threads.contains(thread) || at.block.cells.empty()) continue;
        own.terms = job(i, Worker{setup_.layout, setup_.weights.data(), setup_.statistics.data(), at.block,
                                  at.pass, at.is_first_block, at.is_last_block, at.crew,
                                  static_cast<int>(thread - at.threads.begin), own.clock});
      }
    });
    clock.charge(Phase::wait);
  }

  // Adds the other stations' sums to the first's.
  void add_up(Index n_stations, const Pass& pass) {
    if (n_stations < 2) return;
    setup_.team.share_out([&](int thread) {
      const Range rows = Range{0, std::ssize(pass.gradient) / panel_width}.part(thread, setup_.team.size());
      for (Index i = 1; i < n_stations; ++i) {
        const Index first = rows.begin * panel_width;
        add_row(stations_[i].gradient.data() + first, rows.size() * panel_width,
                pass.gradient.data() + first);
        if (thread == 0)
          add_row(stations_[i].statistics.data(), std::ssize(pass.statistics), pass.statistics.data());
      }
    });
    threads_[0].clock.charge(Phase::update);
  }

  struct alignas(cache_line_bytes) ThreadState {
    PhaseClock clock;
    LossTerms terms;
  };

  EngineSetup setup_;
  GeneOrder gene_order_;
  std::deque<Station> stations_;
  std::vector<ThreadState> threads_;
};

}  // namespace
}  // namespace cpu

int blocks_at_once(int n_threads) {
  return static_cast<int>(divide_up(n_threads, most_useful_threads));
}

std::unique_ptr<Engine> make_cpu_engine(const EngineSetup& setup) {
  return std::make_unique<cpu::CpuEngine>(setup);
}

}  // namespace syncyte
