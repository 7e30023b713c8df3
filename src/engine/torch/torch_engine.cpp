#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>

#include "core/stopwatch.hpp"
#include "engine/torch/torch_model.hpp"
#include "engine/torch_plugin.hpp"

namespace syncyte {
namespace {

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
    const at::Tensor weights = view_of(setup_.weights, setup_.gpu).to(type_).requires_grad_(with_gradient);
    if (!pass.statistics.empty()) view_of(pass.statistics, setup_.gpu).zero_();
    LossTerms terms;
    Stopwatch watch;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const CellList cells = blocks[i];
      const bool is_paired = !pass.labelled_with(i).empty();
      if (is_paired)
        terms += classify(pass.labelled_with(i), static_cast<double>(cells.size()), weights, pass);
      block_.read(setup_.cells, cells, reader_);
      const auto [reconstruction, kl_latent, kl_library, proteins, adversary] =
          TorchModel(setup_, weights, block_, pass, is_paired).losses();
      terms += {.cells = static_cast<double>(cells.size()),
                .reconstruction = reconstruction.item<double>(),
                .kl_latent = kl_latent.item<double>(),
                .kl_library = kl_library.item<double>(),
                .proteins = proteins.item<double>()};
      if (!with_gradient) continue;
      forward_seconds_ += watch.lap();
      ((reconstruction - proteins + pass.kl_weight * (kl_latent + proteins) + kl_library + adversary) *
       pass.loss_scale)
          .backward();
      backward_seconds_ += watch.lap();
    }
    if (!with_gradient) return terms;
    view_of(pass.gradient, setup_.gpu).copy_(blocks.empty() ? weights.new_zeros({1}) : weights.grad());
    backward_seconds_ += watch.lap();
    return terms;
  }

  void encode(CellList cells, std::span<float> means, std::span<float> variances) override {
    block_.read(setup_.cells, cells, reader_);
    const Pass evaluation;
    const auto q = TorchModel(setup_, view_of(setup_.weights, setup_.gpu).to(type_), block_, evaluation)
                       .encode(setup_.layout.latent_encoder());
    view_of(means, {}).copy_(q.mean.flatten());
    view_of(variances, {}).copy_(q.variance.flatten());
  }

  std::vector<PhaseTime> phase_times() const override {
    return {{"forward", forward_seconds_}, {"backward", backward_seconds_}};
  }

 private:
  LossTerms classify(CellList labelled, double cells, const at::Tensor& weights, const Pass& pass) {
    block_.read(setup_.cells, labelled, reader_);
    const auto [cross_entropy, accuracy] = TorchModel(setup_, weights, block_, pass, true).classification();
    if (!pass.gradient.empty())
      (cross_entropy * (cells * pass.classification_ratio * pass.loss_scale)).backward();
    return {.classified = cells,
            .classification = cells * cross_entropy.item<double>(),
            .correct = cells * accuracy.item<double>()};
  }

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

extern "C" __attribute__((visibility("default"))) bool syncyte_torch_has_cuda() {
  return at::hasCUDA();
}

}  // namespace syncyte
