#pragma once

#include "syncyte/core/stopwatch.hpp"
#include "syncyte/optimizer/plateau.hpp"
#include "syncyte/optimizer/schedule.hpp"
#include "syncyte/reducer/reducer.hpp"
#include "training_data.hpp"

namespace syncyte {

struct EpochRecord {
  LossTerms train;
  double train_loss = 0;  // summed over cells, at each step's own KL weight
  LossTerms validation;
  double kl_weight = 0;  // at the epoch's last step
  double learning_rate = 0;
  double seconds = 0;
};

struct TrainingResult {
  std::vector<EpochRecord> history;
  Index steps = 0;
  Index kept_epoch = 0;
  bool stopped_early = false;
  bool statistics_recomputed = false;
  double validation_seconds = 0;
  double seconds = 0;
  double cells = 0;  // trained on, over all epochs
};

// The training loop. After the first step it allocates nothing but the text of its log.
class Trainer {
 public:
  struct Parts {
    const TrainingOptions& options;
    const Schedule& schedule;
    const TrainingData& data;
    Sampler& sampler;
    Engine& engine;
    Reducer& reducer;             // made with extras_for(statistics)
    std::span<float> statistics;  // batch norm's running ones, which the engine reads
    const Communicator& ranks;
    ThreadTeam& team;
    Reporter& reporter;
  };

  // What is summed with each gradient: the blocks' statistics, and the loss.
  static Index extras_for(const ParameterLayout& layout) { return layout.n_statistics + 1; }

  explicit Trainer(const Parts& parts);

  // Collective over the world.
  TrainingResult run();

 private:
  Index cells_to_average_over(const Step& step) const;
  // False if the loss was not finite.
  bool run_step(Index number, EpochRecord& record);
  bool run_epoch(Index epoch, EpochRecord& record);
  LossTerms validate(Index epoch);
  // True if training is to end.
  bool review(Index epoch, const EpochRecord& record);
  void recompute_statistics();
  void add_over_ranks(LossTerms& terms) const;

  Parts parts_;
  Adam adam_;
  Stopwatch watch_;
  TrainingResult result_;
  double rate_factor_ = 1;
  double recent_loss_ = 0;
  Plateau stopping_;
  Plateau slowing_{0};
  std::exception_ptr reading_error_;

  // This rank's slice of the best weights so far.
  std::vector<float> best_weights_;
  std::vector<float> best_statistics_;
  Index best_steps_ = 0;
};

}  // namespace syncyte
