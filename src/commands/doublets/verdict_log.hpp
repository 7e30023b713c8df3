#pragma once

#include "io/bytes/files.hpp"
#include "training/state/run_identity.hpp"

namespace syncyte {

inline constexpr const char* doublets_checkpoint_name = "doublets.checkpoint.h5";
inline constexpr std::size_t score_bins = 50;
using ScoreHistogram = std::array<Index, score_bins>;

inline std::size_t bin_of_score(float score) {
  return std::min(score_bins - 1, static_cast<std::size_t>(score * score_bins));
}

// All that a run keeps of one sample.
struct SampleVerdict {
  struct Facts {
    Index sample = 0;
    Index epochs = 0;
    // Of the simulated doublets that did not train: their scores, and how many pass the threshold.
    ScoreHistogram simulated{};
    Index simulated_found = 0;
    Index classifier_rows = 0;
  };

  Facts facts;
  std::vector<Index> cells;  // none if too few had counts
  std::vector<float> scores;
  std::vector<float> classifier;  // if it is to be saved: its weights, and then its statistics

  void append_to(Bytes& out) const;
};

// The verdicts so far, on the first rank's disk. Its checkpoint is specified in docs/reference/formats.md.
class VerdictLog {
 public:
  explicit VerdictLog(const std::filesystem::path& scratch) : file_(BinaryFile::temporary(scratch)) {}

  // Whole verdicts, as `append_to` gives them.
  void add(ByteView verdicts);
  void for_each(const std::function<void(const SampleVerdict&)>& visit) const;

  void save(const std::filesystem::path& folder, const Identity& identity) const;
  // Takes up the folder's checkpoint, if it has one. Refuses one of another run.
  void restore(const std::filesystem::path& folder, const Identity& identity);

 private:
  BinaryFile file_;
  Index bytes_ = 0;
};

}  // namespace syncyte
