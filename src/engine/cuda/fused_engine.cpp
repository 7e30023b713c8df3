// scVI or scANVI on all of a rank's blocks at once: the order in which the kernels and products are queued.
#include "device_engine.hpp"

#include "class_mixture.hpp"
#include "trunk.hpp"

namespace syncyte::cuda {
namespace {

// What a pass is for.
struct Errand {
  Index blocks;
  Mode mode;
  bool with_gradient;
  LossTerms* total = nullptr;
};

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
  LayerPass start_pass(const PassRows& rows, bool is_second = false);
  void sort_rows(const LayerPass& pass) const;
  void read(const LayerPass& pass, bool with_gradient) const;
  void score(const LayerPass& pass, bool with_gradient) const;
  void tally_pass(const LayerPass& all, const LayerPass& pass, LossTerms* total) const;
  void heads_backward(const LayerPass& pass) const;
  void trunk_backward(const LayerPass& all, const LayerPass& pass) const;
  void enqueue_pass(const Errand& errand, const StepHooks& hooks);

  int n_genes_;
  int n_codes_;
  int max_nonzeros_;
  Index encoded_rows_;  // with the labelled ones
  Lanes lanes_;
  ColumnSums column_sums_;
  Trunk trunk_;
  std::optional<ClassMixture> classes_;
  DeviceArray<CountPair> pairs_;
  DeviceArray<int> sorted_;
  DeviceArray<float> scale_, reconstruction_;
  DeviceGrid encoder_input_, feature_gradient_, heads_, theta_gradient_, spill_;
  std::vector<Groups> groups_;  // by column of codes; then again, for the pass with the labelled rows
};

FusedEngine::FusedEngine(const EngineSetup& setup, Index max_blocks, const GpuOptions& options)
    : DeviceEngine(setup, WeightOrder(setup.layout), (setup.layout.scanvi ? 2 : 1) * max_blocks, options),
      n_genes_(static_cast<int>(layout_.data.n_genes)),
      n_codes_(static_cast<int>(layout_.data.n_code_columns())),
      max_nonzeros_(static_cast<int>(setup.cells.max_nonzeros_per_cell())),
      encoded_rows_(feed_.max_blocks() * setup.max_block_cells),
      lanes_(memory_, options.precision),
      column_sums_(lanes_.side.stream()),
      trunk_(memory_, layout_,
             {setup.max_block_cells, feed_.max_blocks(), max_blocks, encoded_rows_ * max_nonzeros_}),
      groups_(Index{2} * n_codes_) {
  const Index rows = max_blocks * setup.max_block_cells;
  if (layout_.scanvi) classes_.emplace(memory_, layout_, rows, max_blocks);
  pairs_ = memory_.plan_copy(setup.cells.code().pairs());
  sorted_ = memory_.plan<int>(4 * encoded_rows_ * n_codes_);
  for (auto* by_row : {&scale_, &reconstruction_}) *by_row = memory_.plan<float>(encoded_rows_);

  const Linear& first = layout_.z_encoder.layers[0].linear;
  encoder_input_ = memory_.plan_grid(encoded_rows_, first.bias_row());
  feature_gradient_ = memory_.plan_grid(encoded_rows_, first.n_dense);
  heads_ = memory_.plan_grid(rows, order_.value().heads().matrix.columns);
  if (layout_.dispersion) theta_gradient_ = memory_.plan_grid(rows, n_genes_);
  if (n_genes_ > most_kept_genes) spill_ = memory_.plan_grid(rows, n_genes_);
}

void FusedEngine::start() {
  memory_.allocate(stream());
  lanes_.main.start();
  lanes_.side.start();
}

LayerPass FusedEngine::start_pass(const PassRows& rows, bool is_second) {
  const Index first = is_second ? n_codes_ : 0;
  for (Index column = 0; column < n_codes_; ++column) {
    const Index n_categories = layout_.data.n_categories[column];
    const bool is_used = std::ranges::count(layout_.one_hots, column, &OneHot::column) > 0 ||
                         layout_.dispersion_column() == column ||
                         (layout_.embedding && column == batch_column);
    int* const sorted = sorted_.data() + 2 * (first + column) * encoded_rows_;
    groups_[first + column] =
        is_used && n_categories > 1
            ? Groups{rows.size(), static_cast<int>(n_categories), sorted, sorted + encoded_rows_}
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
          trunk_.categories(),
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
  GeneJob genes = trunk_.gene_job(pass);
  if (with_gradient) genes.dense = encoder_input_;
  read_genes(stream(), pass.rows,
             {feed_.records(), pairs_.data(), max_nonzeros_, layout_.data.has_size_factor, scale_.data()},
             genes);
}

void FusedEngine::score(const LayerPass& pass, bool with_gradient) const {
  multiply_forward(pass, pass.order.heads(), trunk_.decoder().output().values, heads_);
  const auto head = [&](const std::optional<Linear>& linear) -> GeneHead {
    if (!linear) return {};
    const Index column = pass.order.place_of(linear->matrix) - pass.order.place_of(layout_.scale_head.matrix);
    return {heads_.view().from_column(column), pass.weights_of(*linear).bias};
  };
  const auto column = layout_.dispersion_column();
  score_rows(stream(), pass.rows,
             {layout_.options.gene_likelihood, n_genes_, layout_.data.has_size_factor, with_gradient,
              trunk_.counts(), scale_.data(), head(layout_.scale_head), head(layout_.dropout_head),
              layout_.dispersion ? GeneHead{theta_gradient_} : head(layout_.dispersion_head), spill_,
              layout_.dispersion ? pass.order.grid(weights(), *layout_.dispersion) : Grid{},
              column ? pass.categories.codes + *column : nullptr, n_codes_, reconstruction_.data()});
}

void FusedEngine::tally_pass(const LayerPass& all, const LayerPass& pass, LossTerms* total) const {
  TallyJob losses = tally_job();
  losses.reconstruction = reconstruction_.data();
  losses.kl = trunk_.latent_job(all).kl;
  losses.label_tallies = classes_ ? classes_->label_tallies() : nullptr;
  losses.total = total;
  tally(lanes_.side.stream(), pass.rows, losses);
  trunk_.encoder().sum_statistics(all);
  trunk_.decoder().sum_statistics(pass);
  if (classes_) classes_->sum_statistics(all);
}

void FusedEngine::heads_backward(const LayerPass& pass) const {
  const Signal hidden = trunk_.decoder().output();
  multiply_backward(pass, pass.order.heads(), heads_, hidden.gradient);
  add_weight_gradient(pass, pass.order.heads(), hidden.values, heads_);
  if (!layout_.dispersion) return;
  const auto column = layout_.dispersion_column();
  pass.column_sums.add({column ? pass.groups[*column] : Groups{pass.rows.size()}, theta_gradient_, n_genes_,
                        pass.order.grid(sums(), *layout_.dispersion)});
}

// `all` has the labelled rows too, which only the encoder sees.
void FusedEngine::trunk_backward(const LayerPass& all, const LayerPass& pass) const {
  const LatentJob latent = trunk_.latent_job(all);
  trunk_.decoder().backward(pass, latent.next.in);
  if (classes_) {
    classes_->finish_backward(all, latent);
  } else {
    cross_latent_backward(stream(), pass.rows, latent);
  }
  lanes_.branch();
  add_weight_gradient(all, layout_.z_encoder.head, latent.head.in, latent.head.out_gradient);
  trunk_.encoder().backward(all, encoder_input_);
  if (!layout_.embedding) return;

  const auto add_to_embedding = [&](const LayerPass& over, Grid inputs, int first_feature) {
    over.column_sums.add({over.groups[batch_column], inputs, embedding_width,
                          over.order.grid(sums(), layout_.embedding.value()),
                          first_feature + latent.facts.n_continuous});
  };
  add_to_embedding(pass, latent.next.in_gradient, latent.n_latent);
  if (!layout_.options.encode_covariates) return;
  pass.column_sums.flush();
  map_rows_backward(stream(), all.rows.size(),
                    trunk_.encoder().first_map(all, {.gradient = feature_gradient_}));
  lanes_.branch();
  add_to_embedding(all, feature_gradient_, 0);
}

void FusedEngine::enqueue_pass(const Errand& errand, const StepHooks& hooks) {
  const bool with_gradient = errand.with_gradient;
  PassRows rows = feed_.rows(classes_ ? feed_.max_blocks() : errand.blocks, errand.mode == Mode::training);
  rows.has_labelled = classes_.has_value();
  const LayerPass pass = start_pass(rows.unlabelled());
  const LayerPass all = classes_ ? start_pass(rows, true) : pass;
  const LatentJob latent = trunk_.latent_job(all);
  const Stream& side = lanes_.side.stream();
  read(all, with_gradient);
  hooks.end_phase(Phase::read);

  lanes_.branch();
  const Index first_sum = with_gradient ? 0 : n_weights();
  side.zero(sums() + first_sum, n_sums() - first_sum);
  if (with_gradient) sort_rows(pass);
  if (with_gradient && classes_) sort_rows(all);
  trunk_.encoder().forward(all);
  cross_latent(stream(), all.rows, latent);
  trunk_.decoder().forward(pass);
  hooks.end_phase(Phase::hidden_layers);
  score(pass, with_gradient);
  if (classes_) classes_->forward(all, latent, reconstruction_.data());
  hooks.end_phase(Phase::heads_and_likelihood);

  lanes_.branch();
  tally_pass(all, pass, errand.total);
  if (with_gradient) {
    heads_backward(pass);
    if (classes_) classes_->backward(all);
    if (hooks.tail_is_ready) {
      column_sums_.flush();
      hooks.tail_is_ready(side, pass.order.place_of(layout_.scale_head.matrix));
    }
    trunk_backward(all, pass);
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
  trunk_.finish_encoding(pass, means, variances);
}

}  // namespace

std::unique_ptr<DeviceEngine> make_fused_engine(const EngineSetup& setup, Index max_blocks,
                                                const GpuOptions& options) {
  return std::make_unique<FusedEngine>(setup, max_blocks, options);
}

}  // namespace syncyte::cuda
