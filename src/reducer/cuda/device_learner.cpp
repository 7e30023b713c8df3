// The host queues a ticket and a graph for each step, and reads each step's outcome a few steps later. So the
// GPU always has work waiting, and nothing is synchronised inside an epoch.
#include "reducer/cuda/device_learner.hpp"

#include <thread>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "reducer/cuda/nccl_reducer.hpp"

namespace syncyte::cuda {
namespace {

static_assert(DeviceEngine::n_extras == StepExtras::size);

// From this size on, the heads' gradient is summed while the rest is still being computed. Below it, a second
// collective would cost more than it hides.
constexpr Index least_overlapped_weights = 1 << 21;
// Events inside a graph slow it, so only one step in so many runs a copy of the graph that has them.
constexpr Index steps_per_timed_step = 64;
static_assert(steps_per_timed_step > steps_in_flight);
constexpr std::size_t n_phases = names_of(Phase{}).size();

class DeviceLearner final : public GpuLearner {
 public:
  DeviceLearner(std::unique_ptr<DeviceEngine> engine, const LearnerSetup& setup, bool keeps_cells)
      : engine_(std::move(engine)),
        stream_(engine_->stream()),
        layout_(setup.layout),
        max_blocks_(setup.max_blocks),
        mode_(setup.mode),
        gradient_clip_(setup.gradient_clip) {
    DeviceMemory& memory = engine_->memory();
    first_moments_ = memory.plan<float>(engine_->n_weights());
    second_moments_ = memory.plan<float>(engine_->n_weights());
    partial_squares_ = memory.plan<float>(max_update_blocks);
    of_steps_ = memory.plan<StepSums>(1);
    of_validation_ = memory.plan<LossTerms>(1);
    outcome_ = memory.plan<StepOutcome>(1);
    frozen_ = memory.plan_copy<std::uint8_t>(engine_->frozen_rows());
    frozen_statistics_ = memory.plan_copy<std::uint8_t>(layout_.frozen_statistics);
    engine_->start();
    if (keeps_cells && setup.for_each_block)
      engine_->feed().keep_cells(setup.for_each_block, setup.shuffle, memory, stream_);
    for (std::size_t i = 0; i <= n_phases; ++i) marks_.emplace_back(true);

    // Whatever can fail on one rank alone is tried now, while no other waits for it.
    for (float* array : {engine_->weights(), first_moments_.data(), second_moments_.data()})
      stream_.zero(array, engine_->n_weights());
    stream_.zero(engine_->statistics(), layout_.n_statistics);
    stream_.zero(of_steps_.data(), 1);
    warm_up();
    if (!is_guest())
      validation_.emplace(stream_, [&] { engine_->enqueue_validation(of_validation_.data()); });
  }

  // An error may be this rank's alone. Freeing the communicator would then wait for the other ranks, and
  // freeing memory for a sum that they never join.
  ~DeviceLearner() override {
    if (nccl_ && std::uncaught_exceptions() > 0) abandon_gpu();
  }
  DeviceLearner(const DeviceLearner&) = delete;
  DeviceLearner& operator=(const DeviceLearner&) = delete;

  void connect(const GpuPeers& peers) override {
    peers_ = peers;
    if (peers.use_nccl) {
      nccl_.emplace(peers);
      warm_up();
    } else if (peers.size > 1) {
      host_sums_.emplace(engine_->n_sums());
    }
    for (const bool is_timed : {false, true})
      graphs_.emplace_back(stream_, [&] { enqueue_graph_work(is_timed); });
    note_memory();
  }

  void load(const Snapshot& from) override {
    engine_->upload(from.weights, engine_->weights());
    for (const auto& [saved, moments] : moment_pairs(from)) {
      if (saved.empty()) {
        stream_.zero(moments, engine_->n_weights());
      } else {
        engine_->upload(saved, moments);
      }
    }
    stream_.zero(of_steps_.data(), 1);
    stream_.upload<float>(from.statistics, engine_->statistics());
    stream_.synchronize();
  }

  void save(const Snapshot& to) override {
    const ProfilerRange range("save");
    engine_->download(engine_->weights(), to.own, to.weights);
    for (const auto& [saved, moments] : moment_pairs(to)) {
      if (!saved.empty()) engine_->download(moments, to.own, saved);
    }
    if (to.own.begin == 0) stream_.download(engine_->statistics(), to.statistics);
    note_memory();
  }

  StepNews step(const StepOrder& order) override {
    const ProfilerRange range("step");
    owes_sum_ = true;
    try {
      queue_step(order);
    } catch (const InputError&) {
      throw;
    } catch (const std::exception&) {
      has_failed_ = true;
      if (host_sums_ && owes_sum_) {
        const std::span sums(host_sums_->data(), engine_->n_sums());
        std::ranges::fill(sums, NAN);
        peers_.sum(sums);
      }
      throw;
    }
    return std::exchange(news_, {});
  }

  StepNews finish() override {
    while (retired_ < queued_) retire_step();
    return std::exchange(news_, {});
  }

  StepSums take_sums() override {
    StepSums sums;
    stream_.download(of_steps_.data(), std::span(&sums, 1));
    stream_.zero(of_steps_.data(), 1);
    return sums;
  }

  Engine& engine() override { return *engine_; }
  bool draws_cells() const override { return engine_->feed().takes_draws(); }

  // A ticket and a graph for as many blocks as a step has, and one wait at the end.
  LossTerms validate(const BlockSeries& blocks, const Pass& pass) override {
    if (!validation_) return Learner::validate(blocks, pass);
    const ProfilerRange range("validation");
    stream_.zero(of_validation_.data(), 1);
    const bool is_drawn = blocks.draw && draws_cells();
    std::vector<BlockDraw> drawn;
    std::vector<std::vector<Index>> cells(max_blocks_);
    std::vector<CellList> listed;
    for (Index i = 0; i < blocks.size; ++i) {
      if (is_drawn) {
        drawn.push_back(blocks.draw(i));
      } else {
        const CellList block = blocks.cells(i);
        cells[listed.size()].assign(block.begin(), block.end());
        listed.emplace_back(cells[listed.size()]);
      }
      if ((i + 1) % max_blocks_ != 0 && i + 1 != blocks.size) continue;
      engine_->prepare_step(header_for(pass), {.listed = listed, .drawn = drawn}, pass);
      validation_->launch(stream_);
      drawn.clear();
      listed.clear();
    }
    LossTerms terms;
    stream_.download(of_validation_.data(), std::span(&terms, 1));
    return terms;
  }

  LearnerFacts facts() const override {
    LearnerFacts facts{engine_->phase_times(),
                       nccl_ ? "nccl" : "mpi",
                       peers_.size > 1 ? queued_ * engine_->n_sums() * static_cast<Index>(sizeof(float)) : 0,
                       engine_->memory().planned_bytes(),
                       peak_bytes_,
                       engine_->feed().keeps_cells()};
    const double steps_per_sample =
        static_cast<double>(retired_) / static_cast<double>(std::max<Index>(1, timed_steps_));
    for (auto i = static_cast<std::size_t>(is_guest() ? Phase::reduce : Phase::read); i < n_phases; ++i) {
      facts.phases.push_back({names_of(Phase{})[i], steps_per_sample * sampled_seconds_[i]});
    }
    facts.phases.push_back({"host_waits_for_gpu", waiting_seconds_});
    return facts;
  }

 private:
  // Not the first steps, which load the graphs.
  static bool is_timed(Index step) { return step % steps_per_timed_step == steps_in_flight; }
  bool is_guest() const { return engine_->feed().max_blocks() == 0; }

  // One step of no cells lets the libraries load their kernels and connect, which they may not do in a
  // capture.
  void warm_up() {
    engine_->prepare_step({.adam = {.epsilon = 1}}, {}, {mode_});
    enqueue_graph_work(false);
    stream_.record(done_[0]);
    wait_for(done_[0]);
  }

  void queue_step(const StepOrder& order) {
    if (has_failed_) fail("An earlier step on the GPU has failed.");
    // Another engine synchronises, and must not do so on a sum that may never end.
    if (is_guest()) wait_for(done_[(queued_ + steps_in_flight - 1) % steps_in_flight]);
    if (queued_ - retired_ == steps_in_flight) retire_step();
    StepHeader header = header_for(order.pass);
    header.adam = order.adam;
    header.cells = static_cast<float>(order.cells);
    header.blocks = static_cast<float>(order.blocks);
    header.stop_vote = order.votes.stop ? 1 : 0;
    header.checkpoint_vote = order.votes.checkpoint ? 1 : 0;
    header.given.reconstruction = order.failed ? NAN : 0;
    engine_->prepare_step(header, {order.own_blocks, order.pass.labelled, order.own_draws}, order.pass);
    graphs_[is_timed(queued_) ? 1 : 0].launch(stream_);
    if (host_sums_) sum_on_host_and_update(*host_sums_, is_timed(queued_));
    const Index slot = queued_++ % steps_in_flight;
    stream_.copy(outcome_.data(), outcomes_.data() + slot, 1, cudaMemcpyDeviceToHost);
    stream_.record(done_[slot]);
  }

  std::array<std::pair<std::span<float>, float*>, 2> moment_pairs(const Snapshot& snapshot) const {
    return {
        {{snapshot.first_moments, first_moments_.data()}, {snapshot.second_moments, second_moments_.data()}}};
  }

  // An event that is captured in the usual way only orders the graph's nodes, and takes no time stamp.
  void mark(std::size_t i, bool in_graph) const {
    check(cudaEventRecordWithFlags(marks_[i], stream_,
                                   in_graph ? cudaEventRecordExternal : cudaEventRecordDefault),
          "cudaEventRecordWithFlags");
  }

  void enqueue_update(bool timed, bool in_graph) const {
    if (timed) mark(n_phases - 1, in_graph);
    update_weights(stream_, {engine_->feed().rows(0, false).header, engine_->n_weights(),
                             static_cast<int>(layout_.n_statistics), mode_ == Mode::training, gradient_clip_,
                             frozen_.data(), engine_->sums(), engine_->weights(), first_moments_.data(),
                             second_moments_.data(), engine_->statistics(), partial_squares_.data(),
                             engine_->of_pass(), of_steps_.data(), outcome_.data(),
                             engine_->first_adversary_weight(), frozen_statistics_.data()});
    if (timed) mark(n_phases, in_graph);
  }

  // The whole step, unless the host has to sum in the middle of it.
  void enqueue_graph_work(bool timed) {
    Index unsummed = engine_->n_sums();
    StepHooks hooks;
    if (timed) {
      mark(0, true);
      hooks.end_phase = [this](Phase phase) { mark(static_cast<std::size_t>(phase) + 1, true); };
    }
    if (nccl_ && layout_.n_weights >= least_overlapped_weights) {
      hooks.tail_is_ready = [&](const Stream& stream, Index first) {
        nccl_.value().sum(engine_->sums() + first, unsummed - first, stream);
        unsummed = first;
      };
    }
    engine_->enqueue_step(mode_, hooks);
    if (nccl_) nccl_->sum(engine_->sums(), unsummed, stream_);
    if (!host_sums_) enqueue_update(timed, true);
  }

  void sum_on_host_and_update(const PinnedArray<float>& buffer, bool timed) {
    const std::span sums(buffer.data(), engine_->n_sums());
    stream_.download(engine_->sums(), sums);
    owes_sum_ = false;
    peers_.sum(sums);
    stream_.copy(sums.data(), engine_->sums(), std::ssize(sums), cudaMemcpyHostToDevice);
    enqueue_update(timed, false);
  }

  // The watchdog. A sum that has failed, or that some rank never joins, does not end; so no call may block on
  // it.
  void wait_for(const Event& event) {
    if (has_failed_) fail("An earlier step on the GPU has failed.");
    const Stopwatch watch;
    Stopwatch since_poll;
    // A long gap between two polls is a job that was suspended, and does not count.
    for (double waited = 0; !event.is_done(); waited += std::min(1.0, since_poll.lap())) {
      if (nccl_) nccl_->check_health();
      // If a rank has stalled, the job's own watchdog can name it, so that gets the first word.
      if (waited > peers_.stall_seconds + 2) {
        has_failed_ = true;
        abandon_gpu();
        fail(
            "A step on the GPU has not ended in {}: the GPU, or NCCL's sum over the ranks, has hung. Check "
            "the GPUs and the network, then go on with --resume. If it is only slow, raise --stall-timeout.",
            format_duration(peers_.stall_seconds));
      }
      std::this_thread::yield();
    }
    waiting_seconds_ += watch.seconds();
  }

  void retire_step() {
    const Index slot = retired_ % steps_in_flight;
    wait_for(done_[slot]);
    const StepOutcome& outcome = outcomes_.data()[slot];
    news_.add({outcome.loss, outcome.stop_votes, outcome.checkpoint_votes}, outcome.refused != 0);
    if (!is_timed(retired_++)) return;
    ++timed_steps_;
    for (std::size_t i = 0; i < n_phases; ++i) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, marks_[i], marks_[i + 1]), "cudaEventElapsedTime");
      sampled_seconds_[i] += 1e-3 * milliseconds;
    }
  }

  void note_memory() { peak_bytes_ = std::max(peak_bytes_, DeviceMemory::bytes_in_use()); }

  std::unique_ptr<DeviceEngine> engine_;
  const Stream& stream_;
  const ParameterLayout& layout_;
  Index max_blocks_;
  Mode mode_;
  float gradient_clip_;
  GpuPeers peers_;
  DeviceArray<float> first_moments_, second_moments_, partial_squares_;
  DeviceArray<std::uint8_t> frozen_, frozen_statistics_;
  DeviceArray<StepSums> of_steps_;
  DeviceArray<LossTerms> of_validation_;
  DeviceArray<StepOutcome> outcome_;
  PinnedArray<StepOutcome> outcomes_{steps_in_flight};
  std::array<Event, steps_in_flight> done_{Event(), Event(), Event(), Event()};
  std::vector<Event> marks_;  // at the start, and at the end of each phase
  std::optional<PinnedArray<float>> host_sums_;
  std::optional<NcclReducer> nccl_;
  std::vector<Graph> graphs_;  // plain and timed; after the reducer, so that they go first
  std::optional<Graph> validation_;
  bool has_failed_ = false;

  bool owes_sum_ = false;  // to the other ranks, on the host
  Index queued_ = 0;
  Index retired_ = 0;
  StepNews news_;  // not yet given
  Index timed_steps_ = 0;
  std::array<double, n_phases> sampled_seconds_{};
  double waiting_seconds_ = 0;
  Index peak_bytes_ = 0;
};

}  // namespace

std::unique_ptr<GpuLearner> make_device_learner(std::unique_ptr<DeviceEngine> engine,
                                                const LearnerSetup& setup, bool keeps_cells) {
  return std::make_unique<DeviceLearner>(std::move(engine), setup, keeps_cells);
}

}  // namespace syncyte::cuda
