#pragma once

#include <utility>

#include "optimizer/plateau.hpp"
#include "parallel/shared_window.hpp"
#include "reducer/learner.hpp"

// Where a run has got to: what a checkpoint holds, and what a run that diverges goes back to.
namespace syncyte {

// Of the steps between two validations: see Schedule.
struct RoundRecord {
  LossTerms train;
  double train_loss = 0;  // summed over cells, at each step's own KL weight
  LossTerms validation;
  double kl_weight = 0;  // at the last step
  double learning_rate = 0;
  double seconds = 0;

  // Calls visit(name, field) for each number. The names are those in a checkpoint.
  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    for (const auto& [side, terms] : {std::pair{"train_", &self.train}, {"validation_", &self.validation}}) {
      visit(side + std::string("cells"), terms->cells);
      visit(side + std::string("reconstruction"), terms->reconstruction);
      visit(side + std::string("kl_latent"), terms->kl_latent);
      visit(side + std::string("kl_library"), terms->kl_library);
      visit(side + std::string("proteins"), terms->proteins);
    }
    visit("train_classified", self.train.classified);
    visit("train_classification", self.train.classification);
    visit("train_correct", self.train.correct);
    visit("train_loss", self.train_loss);
    visit("kl_weight", self.kl_weight);
    visit("learning_rate", self.learning_rate);
    visit("seconds", self.seconds);
  }
};

// The same on every rank.
struct TrainingProgress {
  Index steps = 0;
  std::vector<RoundRecord> history;
  RoundRecord round;  // so far, of the one in hand
  double rate_factor = 1;
  Index retreats = 0;  // from a divergence
  Plateau stopping;
  Plateau slowing;
  Index best_steps = 0;  // that the best weights had taken; 0 if there are none
  Index kept_round = 0;
  bool stopped_early = false;
  bool statistics_recomputed = false;
  bool finished = false;  // the weights are those to be written
  double validation_seconds = 0;
  double seconds = 0;
  double cells = 0;  // trained on, over all epochs

  // All but the rounds' records. The names are those in a checkpoint.
  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("steps", self.steps);
    visit("rate_factor", self.rate_factor);
    visit("retreats", self.retreats);
    visit("stopping_best", self.stopping.best);
    visit("stopping_length", self.stopping.length);
    visit("slowing_best", self.slowing.best);
    visit("slowing_length", self.slowing.length);
    visit("best_steps", self.best_steps);
    visit("kept_epoch", self.kept_round);
    visit("stopped_early", self.stopped_early);
    visit("statistics_recomputed", self.statistics_recomputed);
    visit("finished", self.finished);
    visit("validation_seconds", self.validation_seconds);
    visit("seconds", self.seconds);
    visit("cells", self.cells);
  }
};

// A record for each epoch: the sums of its rounds' training, and its last validation.
inline std::vector<RoundRecord> by_epoch(std::span<const RoundRecord> rounds, Index rounds_per_epoch) {
  std::vector<RoundRecord> epochs(divide_up(std::ssize(rounds), rounds_per_epoch));
  for (Index i = 0; i < std::ssize(rounds); ++i) {
    RoundRecord& epoch = epochs[i / rounds_per_epoch];
    const RoundRecord before = std::exchange(epoch, rounds[i]);
    epoch.train += before.train;
    epoch.train_loss += before.train_loss;
    epoch.seconds += before.seconds;
  }
  return epochs;
}

// A snapshot's arrays, once on each node. They start as zeros.
class SharedSnapshot {
 public:
  // Collective over the world.
  SharedSnapshot(const Cluster& cluster, const ParameterLayout& layout, bool with_moments) {
    const Index n = layout.n_weights;
    const Index n_moments = with_moments ? n : 0;
    array_ = SharedArray<float>(cluster, n + 2 * n_moments + layout.n_statistics, "a copy of the weights");
    array_.fill(cluster.node, 0);
    const std::span<float> all = array_.values();
    view_ = {all.first(n), all.subspan(n, n_moments), all.subspan(n + n_moments, n_moments),
             all.last(layout.n_statistics), part_of_weights(n, cluster.node.rank(), cluster.node.size())};
  }

  const Snapshot& view() const { return view_; }
  std::span<float> values() const { return array_.values(); }
  // Each is collective over the node.
  void publish() const { array_.publish(); }
  void take(Learner& learner) const {
    publish();
    learner.save(view_);
    publish();
  }

 private:
  SharedArray<float> array_;
  Snapshot view_;
};

struct TrainingState {
  // Collective over the world.
  TrainingState(const Cluster& cluster, const ParameterLayout& layout, bool keeps_best)
      : last(cluster, layout, true) {
    if (keeps_best) best.emplace(cluster, layout, false);
  }

  TrainingProgress progress;
  SharedSnapshot last;  // the model at `progress`
  std::optional<SharedSnapshot> best;
};

}  // namespace syncyte
