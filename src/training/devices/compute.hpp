#pragma once

#include "job/rank_gpu.hpp"
#include "optimizer/training_options.hpp"
#include "sampler/sampler.hpp"

namespace syncyte {

inline constexpr std::string_view nccl_cure =
    "NCCL_DEBUG=WARN shows more. NCCL needs whole GPUs, a network interface that is up, and ranks that see "
    "all "
    "GPUs of their node: in Slurm, give --gpus-per-node and not --gpus-per-task.";

// What computes a run's model, and where: the engine, and each rank's GPU if the run has them. Every call
// but the accessors is collective over the world.
class Compute {
 public:
  // Binds each rank to its GPU. Refuses an engine, device or precision that is not to be had.
  Compute(const RunOptions& options, const ModelOptions& model, bool has_size_factor, const Cluster& cluster,
          Reporter& reporter);

  // Settles --precision auto. scvi-tools' schedule stays exact, and the fast one takes bf16 where that is
  // faster. It also chooses between the cpu engine's sparse and dense products.
  void suit_schedule(ScheduleKind schedule);

  EngineKind engine() const { return engine_; }
  Precision precision() const { return precision_; }
  const RankGpu& gpu() const { return gpu_; }
  std::string gpu_versions() const { return gpu_ ? gpu_.module().versions() : ""; }
  // "cuda engine on NVIDIA L4"
  std::string describe() const;

  struct NcclTrial {
    std::optional<double> seconds;  // if it works
    std::string fault;              // if it does not
  };
  // Of a sum of `n` floats. It is empty where a run would not try NCCL.
  NcclTrial try_nccl(Index n) const;

  // Whatever is to train on a GPU must first pass a check against the CPUs, on steps of the sampler's from
  // `start`. If it does not, the run says so and uses the next best from then on: the torch engine on the
  // GPUs, and last the CPUs.
  std::unique_ptr<Learner> make_learner(const LearnerSetup& setup, const Snapshot& start, Sampler& sampler);
  // The same check again, which leaves the learner as `now` has it. Throws if it fails.
  void check_again(Learner& learner, const LearnerSetup& setup, const Snapshot& now, Sampler& sampler) const;
  // For weights that will not change. On a GPU, it is checked on `trial`.
  std::unique_ptr<Engine> make_engine(const EngineSetup& setup, Index max_blocks, CellList trial);

 private:
  void settle_torch_device();
  void use_cpus();
  void fall_back(const std::string& fault);
  GpuOptions gpu_options() const;
  bool choose_nccl(Index n_weights) const;
  std::string check(Learner& learner, const LearnerSetup& setup, const Snapshot& start,
                    Sampler& sampler) const;
  // Each gives null once it has fallen back.
  std::unique_ptr<Learner> try_learner(const LearnerSetup& setup, const Snapshot& start, Sampler& sampler,
                                       bool use_nccl);
  std::unique_ptr<Engine> try_engine(const EngineSetup& setup, Index max_blocks, CellList trial);

  const Cluster& cluster_;
  Reporter& reporter_;
  EngineKind engine_;
  EngineKind on_cpus_;  // the best engine there for this model
  RankGpu gpu_;
  bool chooses_precision_;
  Precision precision_ = Precision::fp32;
  bool skips_zero_units_ = true;
};

}  // namespace syncyte
