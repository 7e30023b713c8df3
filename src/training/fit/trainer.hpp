#pragma once

#include "core/stopwatch.hpp"
#include "optimizer/schedule.hpp"
#include "sampler/gene_sampler.hpp"
#include "sampler/labelled_sampler.hpp"
#include "training/data/atlas_view.hpp"
#include "training/state/training_state.hpp"

namespace syncyte {

// The training loop. Its steps allocate nothing.
class Trainer {
 public:
  struct Parts {
    const TrainingOptions& options;
    const RunOptions& running;
    const Schedule& schedule;
    const AtlasView& view;
    Sampler& sampler;
    Learner& learner;
    Mode mode;
    TrainingState& state;
    std::function<void()> save_checkpoint;  // of `state`; collective over the world
    std::function<void()> check_learner;    // likewise, once `state` is the learner's
    const Stopwatch& since_start;           // of the command
    const Cluster& cluster;
    Reporter& reporter;
    LabelledSampler* labelled = nullptr;  // for scANVI, if any cell has a label
    float classification_ratio = 0;
    GeneSampler* genes = nullptr;                     // if steps take a sample of them
    Index classes_per_cell = 0;                       // as in Pass
    std::span<const std::uint8_t> frozen_statistics;  // as in NetworkPlan
  };

  explicit Trainer(Parts parts);

  // Collective over the world. Goes on from the state, and leaves it finished. Throws Stopped, with a
  // checkpoint saved, if it is asked to stop.
  void run();

 private:
  Index cells_to_average_over(const Step& step) const;
  std::span<const CellList> labelled_blocks(Index step) const;
  StepNews take_step();
  // Up to the end of the round, or to news that needs an answer.
  StepNews take_steps();
  // False if the model has diverged.
  bool end_round();
  bool is_review_due() const;
  LossTerms validate();
  LossTerms validate_with_labels(Pass pass, const LabelOptions& labels) const;
  // Signed so that it should fall. Nothing if the round has no cell that it could be measured on.
  std::optional<double> watched(const RoundRecord& record, const Monitor& monitor) const;
  void slow_on_plateau(const RoundRecord& record);
  void review(const RoundRecord& record);
  void keep_state();
  void retreat();
  [[noreturn]] void stop();
  void choose_weights();
  void recompute_statistics();
  void add_over_ranks(LossTerms& terms) const;
  Index round() const { return std::ssize(progress_.history); }
  Index epoch_of(Index round) const { return round / parts_.schedule.rounds_per_epoch(); }
  Index epoch() const { return epoch_of(round()); }

  Parts parts_;
  const Communicator& ranks_;
  TrainingProgress progress_;  // ahead of the state's
  Stopwatch uncounted_;        // the time that is not yet in `progress_`
  Stopwatch since_checkpoint_;
  std::optional<double> recent_loss_;
  std::exception_ptr reading_error_;
};

}  // namespace syncyte
