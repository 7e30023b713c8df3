#pragma once

#include "core/spin_barrier.hpp"
#include "core/thread_team.hpp"
#include "network/parameter_layout.hpp"
#include "optimizer/adam.hpp"
#include "parallel/shared_window.hpp"
#include "reducer/learner.hpp"

namespace syncyte {

// Sums the ranks' gradients and updates the weights, in two levels. A node keeps one copy of the weights and
// its ranks' gradients in a shared window, and each rank sums and updates one slice. Between nodes only the
// node's sum travels, over MPI.
class Reducer {
 public:
  // Collective over the world. `n_extras` more numbers are summed with each gradient. A sum longer than
  // `gradient_clip`, unless that is 0, is scaled down to it.
  Reducer(const Cluster& cluster, const ParameterLayout& layout, Index n_extras, float gradient_clip = 0);

  // The node's.
  std::span<float> weights() const { return window_.values().first(n_weights_); }
  // The slice of them that this rank updates.
  Range owned() const { return part_of_weights(n_weights_, cluster_.node.rank(), cluster_.node.size()); }
  // This rank's, to be filled before `reduce_and_update`.
  std::span<float> gradient() const { return buffer_of(cluster_.node.rank()).first(n_weights_); }
  std::span<float> extras() const {
    return buffer_of(cluster_.node.rank()).subspan(n_weights_, summed_extras_.size());
  }

  // Collective over the world. Returns the sum of the ranks' extras.
  std::span<const float> reduce_and_update(AdamStep update, ThreadTeam& team);
  // The node's, for AdamStep. Every node has the same sums, so all refuse the same steps.
  std::atomic<bool>& refused() const { return shared_->refused; }
  // Collective over the node: writes to the weights before it are seen after it.
  void meet() { shared_->barrier.arrive_and_wait(); }

  struct Times {
    double wait_for_ranks = 0;
    double between_nodes = 0;
    double sum_and_update = 0;
  };
  const Times& seconds() const { return seconds_; }
  // What this rank has passed to MPI.
  Index bytes_sent() const { return bytes_sent_; }

 private:
  struct Shared {
    explicit Shared(int ranks) : barrier(ranks) {}
    SpinBarrier barrier;
    std::atomic<bool> refused = false;
  };

  std::span<float> buffer_of(int node_rank) const {
    return window_.values().subspan(n_weights_ + node_rank * stride_, stride_);
  }

  template <class Take>
  void sum_own_slice(int n_ranks, std::span<const std::uint8_t> frozen_rows, ThreadTeam& team,
                     const Take& take) const;
  void sum_between_nodes();
  float length_of_sum(int n_ranks, ThreadTeam& team);

  const Cluster& cluster_;
  Index n_weights_;
  Index stride_;  // a rank's gradient and extras, in whole rows
  bool sends_only_touched_rows_;
  SharedArray<float> window_;
  SharedArray<Shared> shared_window_;
  Shared* shared_;
  float gradient_clip_;
  SharedArray<double> squares_;  // by rank: of its slice of the sum
  std::vector<float> summed_extras_;
  std::vector<std::uint8_t> touched_;  // a bit for each row of this rank's lane
  std::vector<float> packed_;
  Times seconds_;
  Index bytes_sent_ = 0;
};

}  // namespace syncyte
