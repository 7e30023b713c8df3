#pragma once

#include "core/enum_names.hpp"
#include "engine/cuda/device/cell_feed.hpp"
#include "engine/cuda/device/weight_order.hpp"
#include "engine/gpu_options.hpp"

namespace syncyte::cuda {

enum class Phase : std::uint8_t { read, hidden_layers, heads_and_likelihood, backward, reduce, update };
constexpr auto names_of(Phase /*tag*/) {
  return std::array{"read_cells", "hidden_layers", "heads_and_likelihood", "backward", "reduce", "update"};
}

// What a learner puts into an engine's part of a step.
struct StepHooks {
  // The phase ends at this point of the main stream.
  std::function<void(Phase)> end_phase = [](Phase /*phase*/) {};
  // It may be absent. At this point of `stream` the sums are complete from `first` on, and the rest of the
  // pass will not touch them.
  std::function<void(const Stream& stream, Index first)> tail_is_ready;
};

StepHeader header_for(const Pass& pass);

// An engine whose weights are in a GPU's memory. It allocates nothing there after start().
class DeviceEngine : public Engine {
 public:
  // The gradient and the blocks' statistics are followed by this many numbers, which `tally` writes.
  static constexpr Index n_extras = 3;

  // Without an order, the weights keep the host's.
  DeviceEngine(const EngineSetup& setup, std::optional<WeightOrder> order, Index feed_blocks,
               const GpuOptions& options);

  // More may be planned in it before start().
  DeviceMemory& memory() { return memory_; }
  CellFeed& feed() { return feed_; }
  virtual void start() = 0;
  virtual const Stream& stream() const = 0;

  float* weights() const { return weights_.data(); }
  float* statistics() const { return statistics_.data(); }
  float* sums() const { return sums_.data(); }
  Index n_weights() const { return order_ ? order_->size() : layout_.n_weights; }
  Index n_sums() const { return n_weights() + layout_.n_statistics + n_extras; }
  const StepSums* of_pass() const { return of_pass_.data(); }
  // The layout's frozen_rows, in the order of the arrays here.
  std::vector<std::uint8_t> frozen_rows() const;

  // As in UpdateJob.
  Index first_adversary_weight() const;

  // For arrays shaped as the weights. They wait for the stream, and overwrite the sums.
  void upload(std::span<const float> from, float* to);
  void download(const float* from, Range part, std::span<float> to);

  // A step is these two. The first does what the host must, and queues the ticket. The second queues the
  // rest, up to the sums; it is the same for every step, and so can be captured.
  virtual void prepare_step(const StepHeader& header, const PassCells& cells, const Pass& pass) = 0;
  virtual void enqueue_step(Mode mode, const StepHooks& hooks) = 0;
  // In place of the second, if the feed takes blocks: a pass with no gradient, whose losses are added to
  // `total`.
  virtual void enqueue_validation(LossTerms* /*total*/) {}

 protected:
  TallyJob tally_job() const;
  // Waits for the stream, and gives a pass its gradient and statistics from the sums.
  void download_sums(const Pass& pass);

  const NetworkPlan& layout_;
  std::optional<WeightOrder> order_;
  DeviceMemory memory_;
  CellFeed feed_;

 private:
  DeviceArray<float> weights_;
  DeviceArray<float> statistics_;
  DeviceArray<float> sums_;
  DeviceArray<StepSums> of_pass_;
};

// The fused kernels, or another engine if the options have one. The setup's weights are not read.
std::unique_ptr<DeviceEngine> make_fused_engine(const EngineSetup& setup, Index max_blocks,
                                                const GpuOptions& options);
std::unique_ptr<DeviceEngine> make_guest_engine(const EngineSetup& setup, const GpuOptions& options);

}  // namespace syncyte::cuda
