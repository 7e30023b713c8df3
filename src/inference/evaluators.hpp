#pragma once

#include "core/thread_team.hpp"
#include "engine/gpu_evaluator.hpp"
#include "model/model.hpp"

namespace syncyte {

// A model, with an evaluator for each of a rank's threads, and perhaps one on its GPU.
class Evaluators {
 public:
  Evaluators(const Model& model, ThreadTeam& team) : flat_(model), team_(team) {
    for (int thread = 0; thread < team.size(); ++thread) by_thread_.emplace_back(weights());
  }
  Evaluators(const Evaluators&) = delete;
  Evaluators& operator=(const Evaluators&) = delete;

  const ParameterLayout& layout() const { return flat_.layout; }
  TrainedWeights weights() const { return {flat_.layout, flat_.weights, flat_.statistics}; }

  void use_gpu(std::unique_ptr<GpuEvaluator> gpu, Index max_draws) {
    gpu_ = std::move(gpu);
    max_draws_ = max_draws;
  }
  // Null if there is none.
  GpuEvaluator* gpu() const { return gpu_.get(); }
  Index max_gpu_draws() const { return max_draws_; }

  // Calls job(evaluator, cells) on each thread, for its share of the cells.
  template <class Job>
  void share(Index n_cells, const Job& job) {
    team_.run([&](int thread) { job(by_thread_[thread], Range{0, n_cells}.part(thread, team_.size())); });
  }

  // Each as [cells, n_latent].
  struct Posteriors {
    std::vector<float> means;
    std::vector<float> variances;
  };
  void encode(SparseCounts counts, Covariates covariates, Posteriors& out) {
    const Index width = layout().options.n_latent;
    out.means.resize(counts.n_cells() * width);
    out.variances.resize(out.means.size());
    if (gpu_) return gpu_->encode(counts, covariates, out.means, out.variances);
    share(counts.n_cells(), [&](Evaluator& evaluator, Range cells) {
      evaluator.encode(counts.of(cells), covariates.of(cells, layout().data),
                       rows_of(out.means, cells, width), rows_of(out.variances, cells, width));
    });
  }

 private:
  FlatModel flat_;
  ThreadTeam& team_;
  std::vector<Evaluator> by_thread_;
  std::unique_ptr<GpuEvaluator> gpu_;
  Index max_draws_ = 0;
};

}  // namespace syncyte
