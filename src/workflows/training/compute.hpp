#pragma once

#include "syncyte/core/reporter.hpp"
#include "syncyte/reducer/gpu_module.hpp"
#include "syncyte/sampler/sampler.hpp"
#include "syncyte/workflows/run_options.hpp"

namespace syncyte {

// Those that this process sees and this build can use. It starts nothing on them.
int count_gpus();

// What computes a run's model, and where: the engine, and each rank's GPU if the run has them. Every call
// but the accessors is collective over the world.
class Compute {
 public:
  // Binds each rank to its GPU. Refuses an engine, device or precision that is not to be had.
  Compute(const RunOptions& options, const ModelOptions& model, bool has_size_factor, const Cluster& cluster,
          Reporter& reporter);

  EngineKind engine() const { return engine_; }
  Precision precision() const { return precision_; }
  const std::optional<GpuInfo>& gpu() const { return gpu_; }
  std::string gpu_versions() const { return gpu_ ? module_->versions() : ""; }
  // "cuda engine on NVIDIA L4"
  std::string describe() const;
  // Empty unless a driver was found, and the run fell back to the CPUs.
  const std::string& why_no_gpu() const { return why_no_gpu_; }
  bool shares_gpu() const { return ranks_on_gpu_ > 1; }

  // The seconds for a sum of `n` floats, if the run would use NCCL.
  std::optional<double> time_nccl(Index n) const;

  // The cuda engine must first pass a check against the cpu engine, on a step of the sampler's from `start`.
  // If it does not, the run says so and uses the torch engine from then on.
  std::unique_ptr<Learner> make_learner(const LearnerSetup& setup, const Snapshot& start, Sampler& sampler);
  // For weights that will not change. The cuda engine, unless it has passed already, is checked on `trial`.
  std::unique_ptr<Engine> make_engine(const EngineSetup& setup, CellList trial = {});

 private:
  void find_gpu(const RunOptions& options);
  void settle_torch_device();
  void fall_back(const std::string& fault);
  GpuOptions gpu_options() const;
  GpuPeers peers() const;
  std::unique_ptr<Learner> start_learner(const LearnerSetup& setup) const;

  const Cluster& cluster_;
  Reporter& reporter_;
  EngineKind engine_ = EngineKind::cpu;
  Precision precision_ = Precision::fp32;
  GpuModule* module_ = nullptr;
  std::optional<GpuInfo> gpu_;
  std::string why_no_gpu_;
  int ranks_on_gpu_ = 1;
  bool use_nccl_ = false;
  bool is_checked_ = false;
};

}  // namespace syncyte
