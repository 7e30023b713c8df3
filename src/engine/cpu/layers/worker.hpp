#pragma once

#include <array>

#include "core/enum_names.hpp"
#include "core/stopwatch.hpp"
#include "engine/cpu/kernels/panel.hpp"
#include "engine/engine.hpp"

namespace syncyte::cpu {

enum class Phase : std::uint8_t {
  read,
  gene_layer,
  hidden_layers,
  head_products,
  likelihood,
  classes,
  update,
  wait
};
constexpr auto names_of(Phase /*tag*/) {
  return std::array{"read_cells", "gene_layer", "hidden_layers", "head_products",
                    "likelihood", "classes",    "update",        "wait_for_threads"};
}

// One thread's time, by phase. The clock always runs: `charge` says what the time since the last call was
// for.
class PhaseClock {
 public:
  void restart(bool counting) {
    counting_ = counting;
    watch_.lap();
  }
  void charge(Phase phase) {
    if (counting_) seconds_[static_cast<std::size_t>(phase)] += watch_.lap();
  }
  double seconds(Phase phase) const { return seconds_[static_cast<std::size_t>(phase)]; }

 private:
  Stopwatch watch_;
  bool counting_ = false;
  std::array<double, names_of(Phase{}).size()> seconds_{};
};

// What the layers' arrays are sized for.
struct Capacity {
  const NetworkPlan& layout;
  Index cells;
  Index nonzeros_per_cell;
  int threads;
  Precision precision = Precision::fp32;
  bool skips_zero_units = true;
};

// The threads of a team that work on one block.
class Crew {
 public:
  Crew(const ThreadTeam& team, int size) : barrier_(size), team_(team), size_(size) {}

  int size() const { return size_; }
  void barrier() { team_.wait_at(barrier_); }

 private:
  SpinBarrier barrier_;
  const ThreadTeam& team_;
  int size_;
};

// One thread's view of the block in hand.
//
// Hidden layers are shared out by cells, and everything as wide as the genes by panels of genes. A thread
// alone computes the gradient of the weights that it owns, so threads never add those together.
struct Worker {
  const NetworkPlan& layout;
  const float* weights;
  const float* statistics;
  const Block& block;
  const Pass& pass;
  bool is_first_block;
  bool is_last_block;
  Crew& crew;
  int thread;  // in the crew
  PhaseClock& clock;
  float statistics_weight = 1;  // of this block in the pass's

  bool training() const { return pass.mode == Mode::training; }
  bool wants_gradient() const { return !pass.gradient.empty(); }
  Index classes_per_cell() const {
    const Index all = layout.options.n_classes;
    return pass.classes_per_cell == 0 ? all : std::min(all, pass.classes_per_cell);
  }
  Range all_cells() const { return {0, block.size()}; }
  Range share(Range whole) const { return whole.part(thread, crew.size()); }
  Range cells() const { return share(all_cells()); }
  std::int32_t code(Index cell, Index column) const {
    return block.codes[cell * layout.data.n_code_columns() + column];
  }

  // Waits for the other threads. The time up to here was spent on `phase`.
  void meet(Phase phase) const {
    clock.charge(phase);
    crew.barrier();
    clock.charge(Phase::wait);
  }

  // Hands over this block's gradient for the weights from `offset` on, which no thread may read again in
  // this block: they may be updated on the spot. The time up to here was spent on `phase`.
  void deliver(Index offset, const float* gradient, Index size, Phase phase) const;
  // The same without a copy: a product adds its rows to destination(), and then `complete` hands them over.
  struct Destination {
    float* rows;
    bool holds_sums;  // of earlier blocks, so the product must accumulate
    Lookahead ahead;  // what adding and completing will touch
  };
  Destination destination(Index offset, float* scratch) const;
  void complete(Index offset, const float* gradient, Index size, Phase phase) const;
};

// The genes that `thread` owns: whole panels, the last perhaps short.
Range genes_of_thread(Index n_genes, int thread, int n_threads);

}  // namespace syncyte::cpu
