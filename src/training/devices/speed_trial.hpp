#pragma once

#include "core/aligned.hpp"
#include "reducer/learner.hpp"
#include "sampler/sampler.hpp"

// The speed of training on simulated cells. tests/gpu builds this too, where there is no MPI.
namespace syncyte {

struct SpeedShape {
  std::string name;
  ModelOptions options;
  DataShape data;
  float density = 0.145F;
  Index block_cells = 128;
  std::optional<Index> n_cells;  // of each rank; by default more than a GPU's cache holds
};

// The default model and `brain`.
std::vector<SpeedShape> usual_shapes();
inline constexpr std::array<Index, 3> usual_blocks{1, 8, 64};

// Any number of cells, which repeat the counts of a few.
class RepeatedCells final : public CellSource {
 public:
  explicit RepeatedCells(const SpeedShape& shape);

  const CountCode& code() const override { return code_; }
  Index max_nonzeros_per_cell() const override { return max_nonzeros_; }
  Index max_row_bytes() const override { return max_row_bytes_; }
  void locate(CodedBlock& block) override;

 private:
  CountCode code_;
  std::vector<Bytes> rows_;
  Index max_nonzeros_ = 0;
  Index max_row_bytes_ = 0;
};

struct RankPlace {
  int rank = 0;
  int n_ranks = 1;
  int rank_on_node = 0;
  int ranks_on_node = 1;
};

class SpeedTrial {
 public:
  // With so many blocks for each rank in a step.
  SpeedTrial(const SpeedShape& shape, Index blocks, ThreadTeam& team, const RankPlace& place = {});
  SpeedTrial(const SpeedTrial&) = delete;
  SpeedTrial& operator=(const SpeedTrial&) = delete;

  const LearnerSetup& setup() const { return setup_; }
  const Snapshot& start() const { return start_; }
  Sampler& sampler() { return sampler_; }

  // Collective over the world. After a warm-up, it trains for about so long, and validates a cell for every
  // nine. Throws unless the loss falls.
  double cells_per_second(Learner& learner, double seconds);
  Index steps() const { return steps_; }

 private:
  struct Spell {
    double cells = 0;
    double loss = 0;  // of a cell
  };
  Spell train_for(Learner& learner, double seconds);

  ParameterLayout layout_;
  LibraryPrior prior_;
  RepeatedCells cells_;
  Split split_;
  Sampler sampler_;
  AlignedVector<float> weights_, statistics_;
  LearnerSetup setup_;
  Snapshot start_;
  Index steps_ = 0;
};

}  // namespace syncyte
