#pragma once

#include "core/machine.hpp"
#include "core/stopwatch.hpp"
#include "training/devices/compute.hpp"
#include "training/fit/run_start.hpp"
#include "training/fit/shortcuts.hpp"
#include "training/state/checkpoint.hpp"

namespace syncyte {

// One model, trained on one view of an atlas by one group of ranks. It reads no input and writes no file.
// Every call but the accessors is collective over the group's world.
class Fit {
 public:
  struct Setup {
    const TrainingOptions& options;  // with the schedule settled
    const RunOptions& running;
    const AtlasView& view;
    const RunStart& start;
    Compute& compute;
    const Cluster& group;
    ThreadTeam& team;
    Reporter& reporter;
    const Stopwatch& since_start;  // of the command
  };

  explicit Fit(const Setup& setup);

  // One of these two comes before the training.
  void start();
  void resume(const Checkpoint& checkpoint);
  // Until the schedule ends. It calls `save_checkpoint` whenever state() is to be saved.
  void train(const std::function<void()>& save_checkpoint);
  // Says what the fast schedule would have done, but for `option`.
  void offer_fast_schedule(const std::string& option) const;
  // On the weights as they are.
  std::unique_ptr<Engine> make_engine() const;

  Model model() const;
  const ParameterLayout& layout() const { return layout_; }
  const Schedule& schedule() const { return schedule_; }
  const TrainingState& state() const { return state_; }
  // That a step takes, on average.
  double share_of_genes() const { return shortcuts_.genes ? shortcuts_.genes->mean_chance() : 1; }
  // Both are from the end of the training.
  const LearnerFacts& learner_facts() const { return learner_facts_; }
  const MemoryUse& memory_in_training() const { return memory_; }

 private:
  Schedule plan_schedule(const TrainingOptions& options) const;
  void report_plan() const;
  std::optional<LabelledSampler> sample_labels() const;

  Setup setup_;
  LibraryPrior prior_;
  Shortcuts shortcuts_;
  ParameterLayout layout_;
  TrainingState state_;
  Sampler sampler_;
  Schedule schedule_;
  LearnerFacts learner_facts_;
  MemoryUse memory_;
};

}  // namespace syncyte
