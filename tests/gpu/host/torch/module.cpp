// The torch engine's module, as if its LibTorch had CUDA where HOST_GPU_TORCH is 1.
#include <dlfcn.h>

#include <utility>

#include "engine/torch_plugin.hpp"
#include "host_gpu.hpp"

using namespace syncyte;

namespace {

// LibTorch on the CPU plays LibTorch on the GPU, and so may touch the GPU's memory.
class TorchAsDevice final : public Engine {
 public:
  TorchAsDevice(EngineSetup setup, TorchEngineFactory* make, Arithmetic arithmetic) {
    host_gpu::require(std::exchange(setup.gpu, {}) == host_gpu::device(),
                      "the torch engine is on the rank's GPU");
    torch_.reset(make(setup, arithmetic));
  }
  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override {
    const host_gpu::AsDevice scope;
    return torch_->run(blocks, pass);
  }
  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    const host_gpu::AsDevice scope;
    torch_->encode(cells, means, variances);
  }
  std::vector<PhaseTime> phase_times() const override { return torch_->phase_times(); }

 private:
  std::unique_ptr<Engine> torch_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Engine* syncyte_make_torch_engine(const EngineSetup& setup,
                                                                                    Arithmetic arithmetic) {
  static auto* const make = reinterpret_cast<TorchEngineFactory*>(
      dlsym(dlopen(REAL_MODULE, RTLD_NOW), "syncyte_make_torch_engine"));
  return setup.gpu ? new TorchAsDevice(setup, make, arithmetic) : make(setup, arithmetic);
}

extern "C" __attribute__((visibility("default"))) bool syncyte_torch_has_cuda() {
  return host_gpu::setting("HOST_GPU_TORCH", 0) == 1;
}
