// scVI or scANVI on all of a rank's blocks at once: the order in which the kernels and products are queued.
#include "device_engine.hpp"

#include "class_mixture.hpp"
#include "syncyte/core/error.hpp"

namespace syncyte::cuda {
namespace {

class FusedEngine final : public DeviceEngine {
 public:
  FusedEngine(const EngineSetup& setup, Index max_blocks, const GpuOptions& options);

  void start() override;
  const Stream& stream() const override { return lanes_.main.stream(); }
  LossTerms run(std::span<const CellList> blocks, const Pass& pass) override;
  void encode(CellList cells, std::span<float> means, std::span<float> variances) override;
  std::vector<PhaseTime> phase_times() const override { return {}; }

  void prepare_step(const StepHeader& header, std::span<const CellList> blocks, const Pass& pass) override {
    feed_.send(header, blocks, pass.labelled, stream());
  }
  void enqueue_step(Mode mode, const StepHooks& hooks) override {
    enqueue_pass(feed_.max_blocks(), mode, true, hooks);
  }

 private:
  // An output head, and its [rows, genes] of outputs and then of their gradients.
  struct Head {
    const Linear* linear;
    Grid values;
  };

  bool keeps_matrices_by_rows() const override { return true; }
  LayerPass start_pass(const PassRows& rows, bool is_second = false);
  void sort_rows(const LayerPass& pass) const;
  DecodedRows decoded() const;
  LatentJob latent_job() const;
  std::array<Head, 3> heads() const;
  FeatureJob feature_job(bool has_features, Grid out) const;
  void decode(const LayerPass& pass) const;
  void run_encoder(const LayerPass& pass) const;
  void run_decoder(const LayerPass& pass) const;
  void score(const LayerPass& pass, bool with_gradient) const;
  void heads_backward(const LayerPass& pass) const;
  void stacks_backward(const LayerPass& all, const LayerPass& pass) const;
  void enqueue_pass(Index blocks, Mode mode, bool with_gradient, const StepHooks& hooks);

  int n_genes_;
  int n_latent_;
  int n_codes_;
  int max_nonzeros_;
  Index rows_;
  Index encoded_rows_;  // with the labelled ones
  Lanes lanes_;
  Stack encoder_;
  Stack decoder_;
  std::optional<ClassMixture> classes_;
  DeviceArray<CountPair> pairs_;
  DeviceArray<int> one_hots_, n_nonzeros_, genes_, codes_, sorted_;
  DeviceArray<float> values_, continuous_, scale_, kl_, reconstruction_, posteriors_;
  DeviceGrid counts_, encoder_input_, feature_gradient_, latent_head_, latent_head_gradient_, decoder_input_,
      decoder_input_gradient_, logits_, pi_, log_theta_;
  std::vector<Groups> groups_;  // by column of codes; then again, for the pass with the labelled rows
};

FusedEngine::FusedEngine(const EngineSetup& setup, Index max_blocks, const GpuOptions& options)
    : DeviceEngine(setup, (setup.layout.scanvi ? 2 : 1) * max_blocks, options),
      n_genes_(static_cast<int>(layout_.data.n_genes)),
      n_latent_(static_cast<int>(layout_.options.n_latent)),
      n_codes_(static_cast<int>(layout_.data.n_code_columns())),
      max_nonzeros_(static_cast<int>(setup.cells.max_nonzeros_per_cell())),
      rows_(max_blocks * setup.max_block_cells),
      encoded_rows_(feed_.max_blocks() * setup.max_block_cells),
      lanes_(memory_, options.precision),
      encoder_(memory_, layout_.z_encoder.layers, encoded_rows_, feed_.max_blocks()),
      decoder_(memory_, layout_.decoder, rows_, max_blocks),
      groups_(Index{2} * n_codes_) {
  if (layout_.scanvi) classes_.emplace(memory_, layout_, rows_, max_blocks);
  std::vector<int> one_hots;
  for (const OneHot& one_hot : layout_.one_hots)
    one_hots.insert(one_hots.end(), {static_cast<int>(one_hot.column), static_cast<int>(one_hot.first_row)});
  one_hots_ = memory_.plan_copy<int>(one_hots);
  pairs_ = memory_.plan_copy(setup.cells.code().pairs());
  n_nonzeros_ = memory_.plan<int>(encoded_rows_);
  genes_ = memory_.plan<int>(encoded_rows_ * max_nonzeros_);
  values_ = memory_.plan<float>(encoded_rows_ * max_nonzeros_);
  codes_ = memory_.plan<int>(encoded_rows_ * n_codes_);
  sorted_ = memory_.plan<int>(4 * encoded_rows_ * n_codes_);
  continuous_ = memory_.plan<float>(encoded_rows_ * layout_.data.n_continuous);
  for (auto* by_row : {&scale_, &kl_, &reconstruction_}) *by_row = memory_.plan<float>(encoded_rows_);
  posteriors_ = memory_.plan<float>(2 * setup.max_block_cells * n_latent_);

  const Linear& first = layout_.z_encoder.layers[0].linear;
  encoder_input_ = memory_.plan_grid(encoded_rows_, first.bias_row() + 1);
  feature_gradient_ = memory_.plan_grid(encoded_rows_, first.n_dense);
  for (auto* grid : {&latent_head_, &latent_head_gradient_})
    *grid = memory_.plan_grid(encoded_rows_, Index{2} * n_latent_);
  for (auto* grid : {&decoder_input_, &decoder_input_gradient_})
    *grid = memory_.plan_grid(rows_, layout_.decoder[0].linear.bias_row() + 1);
  counts_ = memory_.plan_grid(encoded_rows_, n_genes_);
  logits_ = memory_.plan_grid(rows_, n_genes_);
  if (layout_.dropout_head) pi_ = memory_.plan_grid(rows_, n_genes_);
  if (layout_.options.gene_likelihood != Likelihood::poisson) log_theta_ = memory_.plan_grid(rows_, n_genes_);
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
          rows,
          weights(),
          statistics(),
          sums(),
          sums() + layout_.n_weights,
          {codes_.data(), n_codes_, one_hots_.data(), static_cast<int>(layout_.one_hots.size())},
          layout_.one_hots,
          slice(groups_, {first, first + n_codes_})};
}

void FusedEngine::sort_rows(const LayerPass& pass) const {
  for (Index column = 0; column < n_codes_; ++column) {
    if (pass.groups[column].rows != nullptr)
      sort_groups(lanes_.side.stream(), codes_.data() + column, n_codes_, pass.groups[column]);
  }
}

DecodedRows FusedEngine::decoded() const {
  return {counts_,        encoder_input_, max_nonzeros_,      n_nonzeros_.data(), genes_.data(),
          values_.data(), codes_.data(),  continuous_.data(), scale_.data()};
}

LatentJob FusedEngine::latent_job() const {
  return {n_latent_, layout_.options.var_activation, latent_head_, decoder_input_, kl_.data()};
}

std::array<FusedEngine::Head, 3> FusedEngine::heads() const {
  const auto if_present = [](const std::optional<Linear>& head) { return head ? &*head : nullptr; };
  return {{{&layout_.scale_head, logits_},
           {if_present(layout_.dropout_head), pi_},
           {if_present(layout_.dispersion_head), log_theta_}}};
}

FeatureJob FusedEngine::feature_job(bool has_features, Grid out) const {
  if (!has_features) return {.out = out};
  return {continuous_.data(),
          static_cast<int>(layout_.data.n_continuous),
          codes_.data(),
          n_codes_,
          layout_.embedding ? grid_of(weights(), *layout_.embedding) : Grid{},
          out};
}

void FusedEngine::decode(const LayerPass& pass) const {
  decode_rows(
      stream(), pass.rows,
      {feed_.format(), feed_.records(), pairs_.data(), n_genes_, layout_.data.has_size_factor, decoded()});
}

void FusedEngine::run_encoder(const LayerPass& pass) const {
  const Linear& first = layout_.z_encoder.layers[0].linear;
  write_features(stream(), pass.rows,
                 feature_job(layout_.options.encode_covariates, encoder_input_.view().from_column(n_genes_)));
  gather_genes(stream(), pass.rows, decoded(), n_genes_, static_cast<int>(first.n_dense) + 1,
               grid_of(weights(), first.matrix), static_cast<int>(first.matrix.columns),
               encoder_.first_linear());
  encoder_.forward(pass);
  multiply_forward(pass, layout_.z_encoder.head, encoder_.output(), latent_head_);
}

void FusedEngine::run_decoder(const LayerPass& pass) const {
  draw_latent(stream(), pass.rows, latent_job());
  write_features(stream(), pass.rows, feature_job(true, decoder_input_.view().from_column(n_latent_)));
  multiply_forward(pass, layout_.decoder[0].linear, decoder_input_, decoder_.first_linear());
  decoder_.forward(pass);
}

void FusedEngine::score(const LayerPass& pass, bool with_gradient) const {
  for (const Head& head : heads()) {
    if (head.linear != nullptr) multiply_forward(pass, *head.linear, decoder_.output(), head.values);
  }
  const auto column = layout_.dispersion_column();
  score_rows(stream(), pass.rows,
             {layout_.options.gene_likelihood, n_genes_, layout_.data.has_size_factor, with_gradient, counts_,
              scale_.data(), logits_, pi_, log_theta_,
              layout_.dispersion ? grid_of(weights(), *layout_.dispersion) : Grid{},
              column ? codes_.data() + *column : nullptr, n_codes_, reconstruction_.data()});
}

void FusedEngine::heads_backward(const LayerPass& pass) const {
  for (const Head& head : heads()) {
    if (head.linear == nullptr) continue;
    multiply_backward(pass, *head.linear, head.values, decoder_.output_gradient(),
                      head.linear != &layout_.scale_head);
    add_weight_gradient(pass, *head.linear, decoder_.output(), head.values);
  }
  if (!layout_.dispersion) return;
  const auto column = layout_.dispersion_column();
  add_group_sums(lanes_.side.stream(), column ? pass.groups[*column] : Groups{pass.rows.size()}, log_theta_,
                 n_genes_, grid_of(sums(), *layout_.dispersion));
}

// `all` has the labelled rows too, which only the encoder sees.
void FusedEngine::stacks_backward(const LayerPass& all, const LayerPass& pass) const {
  const Encoder& encoder = layout_.z_encoder;
  decoder_.backward(pass, decoder_input_);
  multiply_backward(pass, layout_.decoder[0].linear, decoder_.first_gradient(), decoder_input_gradient_);
  if (classes_) {
    classes_->finish_backward(all, latent_job(), decoder_input_gradient_, latent_head_gradient_);
  } else {
    latent_backward(stream(), pass.rows, latent_job(), decoder_input_gradient_, latent_head_gradient_);
  }
  lanes_.branch();
  multiply_backward(all, encoder.head, latent_head_gradient_, encoder_.output_gradient());
  add_weight_gradient(all, encoder.head, encoder_.output(), latent_head_gradient_);
  encoder_.backward(all, encoder_input_);
  if (!layout_.embedding) return;

  const auto add_to_embedding = [&](const LayerPass& over, Grid features) {
    add_group_sums(lanes_.side.stream(), over.groups[batch_column],
                   features.from_column(layout_.data.n_continuous), embedding_width,
                   grid_of(sums(), layout_.embedding.value()));
  };
  add_to_embedding(pass, decoder_input_gradient_.view().from_column(n_latent_));
  if (!layout_.options.encode_covariates) return;
  multiply_backward(all, encoder.layers[0].linear, encoder_.first_gradient(), feature_gradient_);
  lanes_.branch();
  add_to_embedding(all, feature_gradient_);
}

void FusedEngine::enqueue_pass(Index blocks, Mode mode, bool with_gradient, const StepHooks& hooks) {
  PassRows rows = feed_.rows(classes_ ? feed_.max_blocks() : blocks, mode == Mode::training);
  rows.has_labelled = classes_.has_value();
  const LayerPass pass = start_pass(rows.unlabelled());
  const LayerPass all = classes_ ? start_pass(rows, true) : pass;
  const Stream& side = lanes_.side.stream();
  decode(all);
  hooks.end_phase(Phase::read);

  lanes_.branch();
  const Index first_sum = with_gradient ? 0 : layout_.n_weights;
  side.zero(sums() + first_sum, n_sums() - first_sum);
  if (with_gradient) sort_rows(pass);
  if (with_gradient && classes_) sort_rows(all);
  run_encoder(all);
  run_decoder(pass);
  hooks.end_phase(Phase::hidden_layers);
  score(pass, with_gradient);
  if (classes_) classes_->forward(all, latent_job(), reconstruction_.data());
  hooks.end_phase(Phase::heads_and_likelihood);

  lanes_.branch();
  TallyJob losses = tally_job();
  losses.reconstruction = reconstruction_.data();
  losses.kl = kl_.data();
  losses.label_tallies = classes_ ? classes_->label_tallies() : nullptr;
  tally(side, pass.rows, losses);
  encoder_.sum_statistics(all);
  decoder_.sum_statistics(pass);
  if (classes_) classes_->sum_statistics(all);
  if (with_gradient) {
    heads_backward(pass);
    if (classes_) classes_->backward(all);
    hooks.tail_is_ready(side, layout_.scale_head.matrix.offset);
    stacks_backward(all, pass);
  }
  lanes_.join();
  hooks.end_phase(Phase::backward);
}

LossTerms FusedEngine::run(std::span<const CellList> blocks, const Pass& pass) {
  const ProfilerRange range("pass");
  feed_.send(header_for(pass), blocks, pass.labelled, stream());
  enqueue_pass(std::max<Index>(1, std::ssize(blocks)), pass.mode, !pass.gradient.empty(), {});
  StepSums sums;
  stream().download(of_pass(), std::span(&sums, 1));
  download_sums(pass);
  return sums.terms;
}

void FusedEngine::encode(CellList cells, std::span<float> means, std::span<float> variances) {
  const ProfilerRange range("encode");
  feed_.send({}, {&cells, 1}, {}, stream());
  const LayerPass pass = start_pass(feed_.rows(1, false));
  decode(pass);
  run_encoder(pass);
  float* const second_half = posteriors_.data() + Index{pass.rows.size()} * n_latent_;
  write_posteriors(stream(), pass.rows, latent_job(), posteriors_.data(), second_half);
  stream().download(posteriors_.data(), means);
  stream().download(second_half, variances);
}

}  // namespace

std::unique_ptr<DeviceEngine> make_fused_engine(const EngineSetup& setup, Index max_blocks,
                                                const GpuOptions& options) {
  return std::make_unique<FusedEngine>(setup, max_blocks, options);
}

}  // namespace syncyte::cuda
