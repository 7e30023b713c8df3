#pragma once

#include <functional>
#include <memory>

#include "core/aligned.hpp"
#include "engine/engine.hpp"
#include "support/random_cells.hpp"

// The models on which the fused engines are compared with the torch engine. It needs no test framework,
// because a machine with a GPU may have none.
namespace syncyte::test {

struct Case {
  std::string name;
  ModelOptions options;
  DataShape data{203, {3, 4}};
  CountMix counts;
  std::vector<Index> block_sizes{37};
  float log_theta_spread = 0;         // if set, ln(theta) is uniform on plus and minus this
  std::vector<Index> labelled_sizes;  // for scANVI, by block
  bool is_mapping = false;
};

std::vector<Case> cases();

using EngineMaker = std::function<std::unique_ptr<Engine>(const EngineSetup&)>;

// A model away from its initial symmetry, and an engine on it unless `make` is null.
struct Bench {
  Bench(const Case& c, const EngineMaker& make, int threads = 1);

  // With no buffers.
  Pass pass(Mode mode, Index step = 0) const;
  LossTerms run(Mode mode, Index step = 0, const AdamStep* update = nullptr);
  // The means and then the variances of the first block.
  std::vector<float> encode();
  // With zeros for the frozen weights.
  std::vector<float> trained_gradient() const;

  ParameterLayout layout;
  LibraryPrior prior;
  AlignedVector<float> weights, statistics, gradient, block_statistics;
  RandomCells cells;
  ThreadTeam team;
  std::vector<Index> numbers;
  std::vector<CellList> blocks, labelled;
  std::unique_ptr<Engine> engine;
};

// Each names the first element that is off by more than 1e-4 of the largest, or returns nothing.
std::string compare_values(std::span<const float> actual, std::span<const float> expected,
                           const std::string& what, double least_scale = 0);
std::string compare_tensors(const ParameterLayout& layout, std::span<const float> actual,
                            std::span<const float> expected);
// The losses, the gradient and the statistics of the benches' last passes.
std::string compare_pass(const Bench& bench, const LossTerms& terms, const Bench& oracle,
                         const LossTerms& expected);

}  // namespace syncyte::test
