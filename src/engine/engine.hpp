#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cells/block.hpp"
#include "cells/gene_sample.hpp"
#include "core/random.hpp"
#include "engine/loss_terms.hpp"
#include "engine/precision.hpp"
#include "network/parameter_layout.hpp"
#include "optimizer/adam.hpp"

namespace syncyte {

// What an engine works on. It borrows all of it, and sees later changes to the weights and statistics.
struct EngineSetup {
  const ParameterLayout& layout;
  const LibraryPrior& library_prior;
  std::span<const float> weights;     // aligned to a cache line
  std::span<const float> statistics;  // batch norm's running means and variances
  CellSource& cells;
  Index max_block_cells;
  ThreadTeam& team;
  // For the torch engine: the GPU that it computes on. The weights, the running statistics, and a pass's
  // gradient and statistics are then in that GPU's memory.
  std::optional<int> gpu;
  Precision precision = Precision::fp32;  // for the cpu engine, which takes fp32 or bf16
  Index max_blocks = 1;                   // that the cpu engine may work on at once
  bool skips_zero_units = true;           // in the cpu engine's wide products in fp32
};

// Training has dropout, and normalises by the block's own statistics. Evaluation uses the running ones.
enum class Mode : std::uint8_t { training, evaluation };

struct Pass {
  Mode mode = Mode::evaluation;
  Noise noise;
  float kl_weight = 1;
  // The gradient is that of the sum of the cells' losses, times this: one over the cells in the whole step.
  float loss_scale = 1;
  // If not empty, it is overwritten with the gradient; zeros if there is no block.
  std::span<float> gradient;
  // If not empty in training mode, it is overwritten with the sum over the blocks of batch norm's means and
  // variances (over n - 1).
  std::span<float> statistics;
  // Only if applies_updates(). If set, the engine applies the gradient itself, each piece while it is still
  // in the cache, and `gradient` is only its scratch space.
  const AdamStep* update = nullptr;
  // scANVI: none, or for each block a block of labelled cells, which may be empty. The mean of their
  // cross-entropy, times the ratio, counts as a loss of each of the block's cells. In a layer that both pass
  // through, the block's statistics are the mean of the two.
  std::span<const CellList> labelled;
  float classification_ratio = 50;
  // Two ways to estimate the loss and the gradient for less, which only the cpu engine takes. First: it
  // leaves the gradient of the panels that are out of the sample as it was.
  GeneSample genes;
  // Second, if not 0: scANVI takes so many of a cell's classes. All but one are its likeliest, and that one
  // is drawn from the rest, and has their whole probability.
  Index classes_per_cell = 0;

  CellList labelled_with(std::size_t block) const { return labelled.empty() ? CellList() : labelled[block]; }
};

struct PhaseTime {
  std::string name;
  double seconds = 0;
};

class Engine {
 public:
  virtual ~Engine() = default;

  // No block is empty, and in training mode with batch norm none has just one cell.
  virtual LossTerms run(std::span<const CellList> blocks, const Pass& pass) = 0;

  // The mean and variance of q(z | x) in evaluation mode, each as [cells, n_latent].
  virtual void encode(CellList cells, std::span<float> means, std::span<float> variances) = 0;

  // `encode` takes up to so many blocks' cells at once.
  virtual Index encoded_blocks() const { return 1; }

  virtual bool applies_updates() const { return false; }

  // Where the passes with a gradient have spent their time so far.
  virtual std::vector<PhaseTime> phase_times() const = 0;
};

}  // namespace syncyte
