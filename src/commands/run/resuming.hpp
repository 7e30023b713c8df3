#pragma once

#include "training/run/run_directory.hpp"
#include "training/run/run_record.hpp"

namespace syncyte {

// The run that --resume finds in a folder: finished, or else at a checkpoint, or else none.
class FormerRun {
 public:
  // Collective, as are the rest. `request` takes over what that run has settled: its schedule and its blocks
  // per step, whatever the ranks are now, and its rules for labels.
  FormerRun(const RunDirectory& out, TrainRequest& request, const Recipe& recipe, const Communicator& ranks,
            Reporter& reporter);

  bool is_finished() const { return finished_.has_value(); }
  const std::optional<Checkpoint>& checkpoint() const { return checkpoint_; }

  // Each refuses if that run had other data or options. A finished one is held to its results' too.
  void require_same_training(const Identity& now) const;
  void confirm_finished(Identity now, Reporter& reporter) const;

 private:
  std::string folder_;
  const Communicator& ranks_;
  std::optional<FinishedRun> finished_;
  std::optional<Checkpoint> checkpoint_;
};

// What a run must share with the one that it resumes, besides its data.
Identity identify_command(const TrainRequest& request, const Recipe& recipe);

}  // namespace syncyte
