// A plan, run on all of a rank's blocks at once.
#include "engine/cuda/device_engine.hpp"

#include "engine/cuda/operations/class_mixture.hpp"
#include "engine/cuda/operations/classifiers.hpp"
#include "engine/cuda/operations/decoder.hpp"
#include "engine/cuda/operations/gene_heads.hpp"
#include "engine/cuda/operations/protein_heads.hpp"

namespace syncyte::cuda {
namespace {

// What a pass is for.
struct Errand {
  Index blocks;
  Mode mode;
  bool with_gradient;
  LossTerms* total = nullptr;
};

bool takes_labelled(const NetworkPlan& plan) {
  return std::ranges::any_of(plan.operations, &Operation::takes_labelled);
}

class FusedEngine final : public DeviceEngine {
 public:
  FusedEngine(const EngineSetup& setup, Index max_blocks, const GpuOptions& options);

  void start() override;
  const Stream& stream() const override { return lanes_.main.stream(); }
  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override;
  void encode(CellList cells, std::span<float> means, std::span<float> variances) override;
  Index encoded_blocks() const override { return feed_.max_blocks(); }
  std::vector<PhaseTime> phase_times() const override { return {}; }

  void prepare_step(const StepHeader& header, const PassCells& cells, const Pass& /*pass*/) override {
    feed_.send(header, cells, stream());
  }
  void enqueue_step(Mode mode, const StepHooks& hooks) override {
    enqueue_pass({feed_.max_blocks(), mode, true}, hooks);
  }
  void enqueue_validation(LossTerms* total) override {
    enqueue_pass({feed_.max_blocks(), Mode::evaluation, false, total}, {});
  }

 private:
  template <class Kind>
  Kind& at(op::Source source) const {
    return dynamic_cast<Kind&>(*steps_[source]);
  }
  std::unique_ptr<Step> make_step(const Operation& operation, const LibraryPrior& prior);
  LayerPass start_pass(const PassRows& rows, bool is_second = false);
  void sort_rows(const LayerPass& pass) const;
  void read(const LayerPass& pass, bool with_gradient) const;
  void tally_pass(const Turn& turn, LossTerms* total) const;
  void enqueue_pass(const Errand& errand, const StepHooks& hooks);

  int n_codes_;
  int max_nonzeros_;
  bool takes_labelled_;
  Capacity own_;
  Capacity all_;  // with the labelled blocks
  Lanes lanes_;
  ColumnSums column_sums_;
  CellInputs inputs_;
  std::vector<std::unique_ptr<Step>> steps_;  // by operation
  const Step* heads_ = nullptr;               // its weights and those after are most of all
  GeneEncoder* first_encoder_ = nullptr;      // the latent's, whose first map the reading takes; or none
  LatentDraw* latent_ = nullptr;
  DeviceArray<CountPair> pairs_;
  DeviceArray<int> sorted_;
  DeviceArray<float> reconstruction_;
  std::vector<Groups> groups_;  // by column of codes; then again, for the pass with the labelled rows
};

FusedEngine::FusedEngine(const EngineSetup& setup, Index max_blocks, const GpuOptions& options)
    : DeviceEngine(setup, WeightOrder(setup.layout), (takes_labelled(setup.layout) ? 2 : 1) * max_blocks,
                   options),
      n_codes_(static_cast<int>(layout_.data.n_code_columns())),
      max_nonzeros_(static_cast<int>(setup.cells.max_nonzeros_per_cell())),
      takes_labelled_(takes_labelled(layout_)),
      own_{setup.max_block_cells, max_blocks},
      all_{setup.max_block_cells, feed_.max_blocks()},
      lanes_(memory_, options.precision),
      column_sums_(lanes_.side.stream()),
      inputs_(memory_, layout_, all_.rows(), all_.rows() * max_nonzeros_, all_.rows()),
      pairs_(memory_.plan_copy(setup.cells.code().pairs())),
      sorted_(memory_.plan<int>(4 * all_.rows() * n_codes_)),
      reconstruction_(memory_.plan<float>(all_.rows())),
      groups_(Index{2} * n_codes_) {
  for (const Operation& operation : layout_.operations)
    steps_.push_back(make_step(operation, setup.library_prior));
  if (first_encoder_ != nullptr) first_encoder_->leave_gene_job();
}

std::unique_ptr<Step> FusedEngine::make_step(const Operation& operation, const LibraryPrior& prior) {
  using Made = std::unique_ptr<Step>;
  const Capacity capacity = operation.takes_labelled ? all_ : own_;
  return std::visit(
      ByKind{
          [&](const op::EncodeGenes& spec) -> Made {
            return std::make_unique<GeneEncoder>(memory_, spec, operation.takes_labelled, inputs_, capacity);
          },
          [&](const op::DrawLatent& spec) -> Made {
            first_encoder_ = &at<GeneEncoder>(spec.posterior);
            auto step = std::make_unique<LatentDraw>(memory_, *first_encoder_, inputs_,
                                                     layout_.n_cell_features(), capacity, own_);
            latent_ = step.get();
            return step;
          },
          [&](const op::DrawLibrary& spec) -> Made {
            return std::make_unique<LibraryDraw>(memory_, spec, at<GeneEncoder>(spec.posterior), inputs_,
                                                 prior, own_);
          },
          [&](const op::Decode& spec) -> Made {
            if (spec.passes_input_on)
              return std::make_unique<PassingDecoder>(memory_, spec, at<LatentDraw>(spec.latent), own_);
            return std::make_unique<Decoder>(memory_, spec, at<LatentDraw>(spec.latent), own_);
          },
          [&](const op::ScoreCounts& spec) -> Made {
            auto step = std::make_unique<GeneHeads>(memory_, spec, at<Feeder>(spec.input),
                                                    spec.library ? &at<LibraryDraw>(*spec.library) : nullptr,
                                                    inputs_, layout_.data.has_size_factor, own_);
            heads_ = step.get();
            return step;
          },
          [&](const op::MixClasses& spec) -> Made {
            return std::make_unique<ClassMixture>(memory_, spec.parts, at<LatentDraw>(spec.latent), own_);
          },
          [&](const op::ScoreProteins& spec) -> Made {
            std::vector<const Feeder*> sources(spec.heads.size());
            std::ranges::transform(spec.heads, sources.begin(),
                                   [&](const auto& head) { return &at<Feeder>(head.input); });
            return std::make_unique<ProteinHeads>(memory_, spec, sources, inputs_, own_);
          },
          [&](const op::OpposeBatches& spec) -> Made {
            return std::make_unique<Adversary>(memory_, spec, at<LatentDraw>(spec.latent), own_);
          },
          [&](const op::Classify& spec) -> Made {
            return std::make_unique<FeatureClassifier>(memory_, spec, inputs_, own_);
          }},
      operation.what);
}

void FusedEngine::start() {
  memory_.allocate(stream());
  lanes_.main.start();
  lanes_.side.start();
  for (const auto& step : steps_) step->start(stream());
}

LayerPass FusedEngine::start_pass(const PassRows& rows, bool is_second) {
  const Index first = is_second ? n_codes_ : 0;
  const auto* const counts = layout_.find<op::ScoreCounts>();
  for (Index column = 0; column < n_codes_; ++column) {
    const Index n_categories = layout_.data.n_categories[column];
    const bool is_used = std::ranges::count(layout_.one_hots, column, &OneHot::column) > 0 ||
                         (counts != nullptr && counts->dispersion_column == column) ||
                         (layout_.embedding && column == batch_column);
    int* const sorted = sorted_.data() + 2 * (first + column) * all_.rows();
    groups_[first + column] =
        is_used && n_categories > 1
            ? Groups{rows.size(), static_cast<int>(n_categories), sorted, sorted + all_.rows()}
            : Groups{rows.size()};
  }
  return {lanes_,
          column_sums_,
          order_.value(),
          rows,
          weights(),
          statistics(),
          sums(),
          sums() + n_weights(),
          inputs_.categories(),
          layout_.one_hots,
          slice(groups_, {first, first + n_codes_})};
}

void FusedEngine::sort_rows(const LayerPass& pass) const {
  for (Index column = 0; column < n_codes_; ++column) {
    if (pass.groups[column].rows != nullptr)
      sort_groups(lanes_.side.stream(), pass.categories.codes + column, n_codes_, pass.groups[column]);
  }
}

void FusedEngine::read(const LayerPass& pass, bool with_gradient) const {
  GeneJob genes = first_encoder_ != nullptr ? first_encoder_->gene_job(pass)
                                            : GeneJob{.rows = inputs_.counts(), .facts = inputs_.facts(pass)};
  if (with_gradient) genes.dense = inputs_.dense();
  read_genes(stream(), pass.rows,
             {feed_.records(), pairs_.data(), max_nonzeros_, layout_.data.has_size_factor, inputs_.scales()},
             genes);
}

void FusedEngine::tally_pass(const Turn& turn, LossTerms* total) const {
  TallyJob losses = tally_job();
  losses.reconstruction = turn.reconstruction;
  losses.total = total;
  for (const auto& step : steps_) step->add_terms(losses);
  tally(lanes_.side.stream(), turn.own.rows, losses);
  for (const auto& step : steps_) step->sum_statistics(turn);
}

void FusedEngine::enqueue_pass(const Errand& errand, const StepHooks& hooks) {
  const bool with_gradient = errand.with_gradient;
  PassRows rows =
      feed_.rows(takes_labelled_ ? feed_.max_blocks() : errand.blocks, errand.mode == Mode::training);
  rows.has_labelled = takes_labelled_;
  const LayerPass pass = start_pass(rows.unlabelled());
  const LayerPass all = takes_labelled_ ? start_pass(rows, true) : pass;
  const Turn turn{pass, all, with_gradient, reconstruction_.data()};
  const Stream& side = lanes_.side.stream();
  read(all, with_gradient);
  hooks.end_phase(Phase::read);

  lanes_.branch();
  const Index first_sum = with_gradient ? 0 : n_weights();
  side.zero(sums() + first_sum, n_sums() - first_sum);
  if (with_gradient) sort_rows(pass);
  if (with_gradient && takes_labelled_) sort_rows(all);
  for (const auto& step : steps_) {
    if (step.get() == (heads_ != nullptr ? heads_ : steps_.back().get()))
      hooks.end_phase(Phase::hidden_layers);
    step->forward(turn);
  }
  hooks.end_phase(Phase::heads_and_likelihood);

  lanes_.branch();
  tally_pass(turn, errand.total);
  for (std::size_t i = steps_.size(); with_gradient && i-- > 0;) {
    steps_[i]->backward(turn);
    if (steps_[i].get() != heads_ || !hooks.tail_is_ready) continue;
    column_sums_.flush();
    hooks.tail_is_ready(side, pass.order.place_of(layout_.the<op::ScoreCounts>().scale.linear.matrix));
  }
  column_sums_.flush();
  lanes_.join();
  hooks.end_phase(Phase::backward);
}

LossTerms FusedEngine::run(std::span<const CellList> blocks, const Pass& pass) {
  const ProfilerRange range("pass");
  feed_.send(header_for(pass), {blocks, pass.labelled}, stream());
  enqueue_pass({std::max<Index>(1, std::ssize(blocks)), pass.mode, !pass.gradient.empty()}, {});
  StepSums sums;
  stream().download(of_pass(), std::span(&sums, 1));
  download_sums(pass);
  return sums.terms;
}

void FusedEngine::encode(CellList cells, std::span<float> means, std::span<float> variances) {
  const ProfilerRange range("encode");
  const Range all{0, std::ssize(cells)};
  std::vector<CellList> blocks(std::max<Index>(1, all.pieces(feed_.block_rows())));
  for (Index i = 0; i < std::ssize(blocks); ++i) blocks[i] = slice(cells, all.piece(i, feed_.block_rows()));
  feed_.send({}, {blocks}, stream());
  const LayerPass pass = start_pass(feed_.rows(std::ssize(blocks), false));
  read(pass, false);
  first_encoder_->forward({pass, pass});
  latent_->download_posteriors(pass, means, variances);
}

}  // namespace

std::unique_ptr<DeviceEngine> make_fused_engine(const EngineSetup& setup, Index max_blocks,
                                                const GpuOptions& options) {
  return std::make_unique<FusedEngine>(setup, max_blocks, options);
}

}  // namespace syncyte::cuda
