#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/from_blob.h>

#include "plugin.hpp"
#include "syncyte/core/stopwatch.hpp"
#include "torch_model.hpp"

namespace syncyte {
namespace {

at::Tensor view_of(std::span<const float> values) {
  // LibTorch has no tensors of const; views of the weights are only read.
  return at::from_blob(const_cast<float*>(values.data()), {std::ssize(values)}, at::kFloat);
}

class TorchEngine final : public Engine {
 public:
  TorchEngine(const EngineSetup& setup, Arithmetic arithmetic)
      : setup_(setup),
        type_(arithmetic == Arithmetic::float64 ? at::kDouble : at::kFloat),
        block_(setup.layout.data, setup.max_block_cells, setup.cells.max_nonzeros_per_cell()) {
    at::set_num_threads(setup.team.size());
  }

  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override {
    const bool with_gradient = !pass.gradient.empty();
    const at::Tensor weights = view_of(setup_.weights).to(type_).requires_grad_(with_gradient);
    std::ranges::fill(pass.statistics, 0);
    LossTerms terms;
    Stopwatch watch;
    for (const CellList cells : blocks) {
      setup_.cells.read(cells, block_, reader_);
      const auto [reconstruction, kl_latent, kl_library] = TorchModel(setup_, weights, block_, pass).losses();
      terms += {static_cast<double>(cells.size()), reconstruction.item<double>(), kl_latent.item<double>(),
                kl_library.item<double>()};
      if (!with_gradient) continue;
      forward_seconds_ += watch.lap();
      ((reconstruction + pass.kl_weight * kl_latent + kl_library) * pass.loss_scale).backward();
      backward_seconds_ += watch.lap();
    }
    if (blocks.empty()) {
      std::ranges::fill(pass.gradient, 0);
    } else if (with_gradient) {
      view_of(pass.gradient).copy_(weights.grad());
    }
    if (pass.update != nullptr) pass.update->apply(0, pass.gradient);
    if (with_gradient) backward_seconds_ += watch.lap();
    return terms;
  }

  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    setup_.cells.read(cells, block_, reader_);
    const Pass evaluation;
    const auto q = TorchModel(setup_, view_of(setup_.weights).to(type_), block_, evaluation)
                       .encode(setup_.layout.z_encoder);
    view_of(means).copy_(q.mean.flatten());
    view_of(variances).copy_(q.variance.flatten());
  }

  std::vector<PhaseTime> phase_times() const override {
    return {{"forward", forward_seconds_}, {"backward", backward_seconds_}};
  }

 private:
  EngineSetup setup_;
  at::ScalarType type_;
  Block block_;
  ThreadTeam reader_{1};  // LibTorch has threads of its own, which the rank's team would only compete with
  double forward_seconds_ = 0;
  double backward_seconds_ = 0;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Engine* syncyte_make_torch_engine(const EngineSetup& setup,
                                                                                    Arithmetic arithmetic) {
  return new TorchEngine(setup, arithmetic);
}
static_assert(std::is_same_v<decltype(syncyte_make_torch_engine), TorchEngineFactory>);

}  // namespace syncyte
