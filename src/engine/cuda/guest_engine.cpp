// Another engine, in practice the torch engine, working on this module's arrays. It has streams of its own,
// so the whole GPU is waited for on either side of it.
#include "engine/cuda/device_engine.hpp"

namespace syncyte::cuda {
namespace {

class GuestEngine final : public DeviceEngine {
 public:
  GuestEngine(const EngineSetup& setup, const GpuOptions& options)
      : DeviceEngine(setup, std::nullopt, 0, options),
        setup_(setup),
        make_guest_(options.make_other_engine) {}

  void start() override {
    memory_.allocate(stream_);
    stream_.zero(sums(), n_sums());
    setup_.weights = {weights(), static_cast<std::size_t>(layout_.n_weights)};
    setup_.statistics = {statistics(), static_cast<std::size_t>(layout_.n_statistics)};
    check(cudaGetDevice(&setup_.gpu.emplace()), "cudaGetDevice");
    guest_ = make_guest_(setup_);
  }

  const Stream& stream() const override { return stream_; }

  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override {
    const LossTerms terms = run_guest(blocks, pass, !pass.gradient.empty());
    download_sums(pass);
    return terms;
  }

  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    stream_.synchronize();
    guest_->encode(cells, means, variances);
  }

  std::vector<PhaseTime> phase_times() const override { return guest_->phase_times(); }

  void prepare_step(const StepHeader& header, const PassCells& cells, const Pass& pass) override {
    const LossTerms terms = run_guest(cells.listed, pass, true);
    StepHeader with_terms = header;
    with_terms.given += terms;
    feed_.send(with_terms, {}, stream_);
  }

  void enqueue_step(Mode /*mode*/, const StepHooks& hooks) override {
    tally(stream_, feed_.rows(0, false), tally_job());
    for (const Phase phase :
         {Phase::read, Phase::hidden_layers, Phase::heads_and_likelihood, Phase::backward})
      hooks.end_phase(phase);
  }

 private:
  LossTerms run_guest(std::span<const CellList> blocks, Pass pass, bool with_gradient) {
    const ProfilerRange range("torch engine");
    const std::span all(sums(), n_sums());
    pass.gradient = all.first(with_gradient ? layout_.n_weights : 0);
    pass.statistics = all.subspan(layout_.n_weights, layout_.n_statistics);
    stream_.synchronize();
    const LossTerms terms = guest_->run(blocks, pass);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    return terms;
  }

  EngineSetup setup_;
  std::function<std::unique_ptr<Engine>(const EngineSetup&)> make_guest_;
  Stream stream_;
  std::unique_ptr<Engine> guest_;
};

}  // namespace

std::unique_ptr<DeviceEngine> make_guest_engine(const EngineSetup& setup, const GpuOptions& options) {
  return std::make_unique<GuestEngine>(setup, options);
}

}  // namespace syncyte::cuda
