#pragma once

#include "commands/doublets/sample_cells.hpp"
#include "training/devices/compute.hpp"

namespace syncyte {

// The codes of SOLO's labels, which scvi-tools sorts.
inline constexpr std::int32_t doublet_code = 0;
inline constexpr std::int32_t singlet_code = 1;

// The fast schedule's first rate, and its length. docs/explanation/doublets.md has the reasons.
inline constexpr double fast_solo_rate = 0.03;
inline Index fast_solo_epochs(Index steps_per_epoch) {
  return std::clamp<Index>(divide_up(300, steps_per_epoch), 10, 20);
}

// With no tensors.
Model new_classifier(Index n_features);

// SOLO's classifier for one sample, in training on one rank.
class ClassifierFit {
 public:
  // On the main thread, as is the destructor. `compute` is of this rank alone, and the schedule is settled.
  ClassifierFit(const SampleFeatures& features, const DoubletOptions& options, std::uint64_t key,
                Compute& compute);
  ~ClassifierFit();
  ClassifierFit(const ClassifierFit&) = delete;
  ClassifierFit& operator=(const ClassifierFit&) = delete;

  // With the cpu engine, on any thread.
  void train();

  Model model() const;
  const Split& split() const { return split_; }
  Index epochs() const { return epochs_; }

 private:
  void take_step(Index number, double rate, bool is_fast);
  void recompute_statistics();

  const DoubletOptions& options_;
  Index seed_;
  ParameterLayout layout_;
  LibraryPrior no_prior_;
  std::unique_ptr<CellSource> rows_;
  Split split_;
  Sampler sampler_;
  ThreadTeam team_{1};
  AlignedVector<float> weights_;
  std::vector<float> statistics_;
  Snapshot snapshot_;
  std::unique_ptr<Learner> learner_;
  Index epochs_ = 0;
};

}  // namespace syncyte
