#pragma once

#include <optional>

#include "sampler/sampler.hpp"

namespace syncyte {

struct LabelOptions {
  std::span<const std::int32_t> codes;  // of every cell
  Index n_classes = 0;
  Index unlabeled_code = 0;
  std::optional<Index> n_samples_per_label;

  bool is_labelled(Index cell) const { return codes[cell] < n_classes && codes[cell] != unlabeled_code; }
};

// scANVI's labelled blocks. The one that goes with block k of a step comes from the labelled cells of stratum
// k, so it is on the same node and does not depend on the ranks. Those cells are shuffled each epoch and cut
// into blocks of equal size, which repeat when they run out.
class LabelledSampler {
 public:
  LabelledSampler(const Split& split, const SamplerOptions& options, const LabelOptions& labels);

  // One for each of the blocks that Sampler::step gives, until the next call. It is empty where the stratum
  // has fewer than two labelled cells, as batch norm needs two. Allocates nothing.
  std::span<const CellList> step(Index number);

  // In this rank's strata: the labelled cells, and those of them that are alone in theirs.
  Index n_labelled() const;
  Index n_alone() const;
  const LabelOptions& labels() const { return labels_; }

 private:
  struct Stratum {
    Index number;
    std::vector<Index> labelled;  // in the split's order
    std::vector<Index> class_sizes;
    std::vector<Index> chosen;  // for this epoch, if there is a limit for each class
    std::optional<EpochOrder> order;
  };

  const std::vector<Index>& in_play(const Stratum& stratum) const;
  void start_epoch(Stratum& stratum);

  const Split& split_;
  SamplerOptions options_;
  LabelOptions labels_;
  Index epoch_ = -1;
  std::vector<Stratum> strata_;
  std::vector<Index> wanted_, left_;  // by class
  std::vector<Index> cells_;
  std::vector<CellList> blocks_;
};

}  // namespace syncyte
