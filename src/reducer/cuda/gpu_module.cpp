#include "engine/cuda/device_evaluator.hpp"
#include "reducer/cuda/device_learner.hpp"
#include "reducer/cuda/nccl_reducer.hpp"
#include "reducer/cuda/nccl_trial.hpp"

namespace syncyte::cuda {
namespace {

constexpr int least_compute_capability = 75;

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::unique_ptr<DeviceEngine> make_device_engine(const EngineSetup& setup, Index max_blocks,
                                                 const GpuOptions& options) {
  return options.make_other_engine ? make_guest_engine(setup, options)
                                   : make_fused_engine(setup, max_blocks, options);
}

class CudaModule final : public GpuModule {
 public:
  int count_gpus() override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
      refuse(
          "the NVIDIA driver is too old for CUDA {}. Run jobs/setup.sh on this node, which chooses a CUDA "
          "that suits the driver.",
          cuda_version_text(CUDART_VERSION));
    }
    if (status != cudaSuccess || count == 0) {
      refuse(
          "CUDA finds no GPU ({}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, and in Slurm ask for one with "
          "--gpus.",
          cudaGetErrorString(status));
    }
    return count;
  }

  GpuInfo bind(int ordinal) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
    GpuInfo info{ordinal, properties.name, {}, 10 * properties.major + properties.minor};
    std::ranges::copy(properties.uuid.bytes, info.uuid.begin());
    if (info.compute_capability < least_compute_capability) {
      refuse("{} has compute capability {}.{}, and syncyte needs 7.5 or more.", info.name, properties.major,
             properties.minor);
    }
    if (const cudaError_t status = cudaSetDevice(ordinal); status != cudaSuccess) {
      refuse("GPU {} cannot be opened ({}). See with nvidia-smi whether another process has it.", ordinal,
             cudaGetErrorString(status));
    }
    return info;
  }

  std::string versions() override {
    return fmt::format("CUDA {}, NCCL {}", cuda_version_text(CUDART_VERSION), NcclReducer::version());
  }

  std::unique_ptr<Engine> make_engine(const EngineSetup& setup, Index max_blocks,
                                      const GpuOptions& options) override {
    std::unique_ptr<DeviceEngine> engine = make_device_engine(setup, max_blocks, options);
    engine->start();
    engine->stream().upload(setup.statistics, engine->statistics());
    engine->upload(setup.weights, engine->weights());
    return engine;
  }

  // Another engine reads its cells on the host.
  std::unique_ptr<GpuLearner> make_learner(const LearnerSetup& setup, const GpuOptions& options) override {
    const EngineSetup without_weights{setup.layout, setup.library_prior,   {},        {},
                                      setup.cells,  setup.max_block_cells, setup.team};
    return make_device_learner(make_device_engine(without_weights, setup.max_blocks, options), setup,
                               !options.make_other_engine);
  }

  double time_sum(const GpuPeers& peers, Index n) override { return try_nccl(peers, n); }

  std::unique_ptr<GpuEvaluator> make_evaluator(const TrainedWeights& model, Index max_draws,
                                               const GpuOptions& options) override {
    return make_device_evaluator(model, max_draws, options);
  }

  void abandon() override { abandon_gpu(); }
};

}  // namespace
}  // namespace syncyte::cuda

syncyte::GpuModule* syncyte_gpu_module() {
  static syncyte::cuda::CudaModule module;
  return &module;
}
