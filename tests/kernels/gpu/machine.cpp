// The cuda engine's kernels beside their twins, on a GPU or on the stand-ins.
#include "kernels/gpu/machine.hpp"

#include "kernels/gpu/trials.hpp"

namespace syncyte::test::on_gpu {
namespace {

class Gpu : public Machine {
 public:
  Gpu() {
    for (cudaEvent_t& event : events_)
      cuda::check(cudaEventCreateWithFlags(&event, cudaEventDefault), "an event");
  }
  ~Gpu() override {
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
  }
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    void* data = nullptr;
    cuda::check(cudaMalloc(&data, bytes), "cudaMalloc");
    return {data, cudaFree};
  }
  void put(void* to, const void* from, std::size_t bytes) override {
    cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream()), "a copy to the GPU");
  }
  void get(void* to, const void* from, std::size_t bytes) override {
    cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()), "a copy from the GPU");
    cuda::check(cudaStreamSynchronize(stream()), "a wait");
  }
  double seconds_for(const std::function<void()>& kernel) override {
    cuda::check(cudaEventRecord(events_[0], stream()), "an event");
    kernel();
    cuda::check(cudaEventRecord(events_[1], stream()), "an event");
    cuda::check(cudaEventSynchronize(events_[1]), "the kernel");
    float milliseconds = 0;
    cuda::check(cudaEventElapsedTime(&milliseconds, events_[0], events_[1]), "the time");
    return milliseconds / 1e3;
  }

 private:
  std::array<cudaEvent_t, 2> events_{};
};

KernelTrials all_trials() {
  KernelTrials trials;
  for (const KernelTrials& some :
       {gene_trials(), hidden_trials(), latent_trials(), protein_trials(), sum_trials()})
    trials.insert(trials.end(), some.begin(), some.end());
  return trials;
}

}  // namespace

cudaStream_t stream() {
  static cudaStream_t only = nullptr;
  if (only == nullptr) cuda::check(cudaStreamCreateWithFlags(&only, cudaStreamNonBlocking), "a stream");
  return only;
}

void check_all_kernels() {
  Gpu gpu;
  check_kernels(gpu, all_trials(), 12);
}

void time_all_kernels() {
  Gpu gpu;
  time_kernels(gpu, all_trials(), "the GPU");
}

}  // namespace syncyte::test::on_gpu
