#pragma once

#include "core/bytes.hpp"
#include "core/error.hpp"
#include "engine/gpu_evaluator.hpp"
#include "engine/gpu_options.hpp"
#include "reducer/learner.hpp"

// All that needs CUDA is a module that is loaded only where there is a driver, so one build runs anywhere.
// It links neither MPI nor LibTorch.
namespace syncyte {

struct GpuInfo {
  int ordinal = 0;
  std::string name;
  std::array<char, 16> uuid{};
  int compute_capability = 0;  // 90 for 9.0
};

// The other ranks, as the module needs them. The functions are collective over the world.
struct GpuPeers {
  int rank = 0;
  int size = 1;
  bool use_nccl = false;
  double stall_seconds = 600;  // that a step may take
  std::function<void(Bytes&)> broadcast;
  std::function<void(std::span<float>)> sum;
};

class GpuLearner : public Learner {
 public:
  // Collective over the world, once, before anything else.
  virtual void connect(const GpuPeers& peers) = 0;
};

class GpuModule {
 public:
  virtual ~GpuModule() = default;

  // It starts nothing on any of them. Refuses, with the reason, if there is none.
  virtual int count_gpus() = 0;
  // Makes this the process's GPU, before any other call. Refuses one that the kernels were not built for.
  virtual GpuInfo bind(int ordinal) = 0;
  virtual std::string versions() = 0;

  // Each refuses a model that does not fit the GPU. The engine copies the weights, and sees no later change.
  virtual std::unique_ptr<Engine> make_engine(const EngineSetup& setup, Index max_blocks,
                                              const GpuOptions& options) = 0;
  virtual std::unique_ptr<GpuLearner> make_learner(const LearnerSetup& setup, const GpuOptions& options) = 0;

  // Collective over the world. The seconds that NCCL takes to sum `n` floats. It throws, perhaps on only
  // some ranks, if NCCL fails, hangs or sums wrongly; the GPUs can still be used without it.
  virtual double time_sum(const GpuPeers& peers, Index n) = 0;

  // It copies the weights. A call takes up to `max_draws` draws of z, for each of which it keeps all genes
  // twice.
  virtual std::unique_ptr<GpuEvaluator> make_evaluator(const TrainedWeights& /*model*/, Index /*max_draws*/,
                                                       const GpuOptions& /*options*/) {
    fail("This GPU module cannot evaluate a model.");
  }

  // After a failure on any rank, freeing anything could wait for ever. From this call on, nothing is freed.
  virtual void abandon() {}
};

}  // namespace syncyte

// The module's entry point.
extern "C" __attribute__((visibility("default"))) syncyte::GpuModule* syncyte_gpu_module();
