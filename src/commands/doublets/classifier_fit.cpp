#include "commands/doublets/classifier_fit.hpp"

#include <cmath>

#include "optimizer/plateau.hpp"

namespace syncyte {
namespace {

// The defaults of scvi-tools' SOLO.train.
constexpr Index solo_batch_size = 128;
constexpr Index solo_epochs = 400;
constexpr Index solo_patience = 30;
constexpr double solo_rate = 1e-3;
constexpr double solo_epsilon = 0.01;
constexpr double solo_weight_decay = 1e-6;

constexpr Index solo_steps_to_settle = 1000;
constexpr Index solo_statistics_blocks = 100;

// A sample's features as cells that have no genes.
class FeatureRows final : public CellSource {
 public:
  explicit FeatureRows(const SampleFeatures& features)
      : features_(features), empty_row_(CountCode::max_row_bytes(0)) {
    empty_row_.resize(code_.encode({}, empty_row_.data()) - empty_row_.data());
  }

  const CountCode& code() const override { return code_; }
  Index max_nonzeros_per_cell() const override { return 0; }
  Index max_row_bytes() const override { return std::ssize(empty_row_); }

  void locate(CodedBlock& block) override {
    for (Index i = 0; const Index row : block.cells) {
      block.rows[i] = empty_row_;
      block.codes[i * block.shape.n_code_columns() + label_column] =
          row < std::ssize(features_.cells) ? singlet_code : doublet_code;
      std::ranges::copy(rows_of(features_.values, {row, row + 1}, features_.width),
                        &block.continuous[i++ * features_.width]);
    }
  }

 private:
  const SampleFeatures& features_;
  CountCode code_;
  Bytes empty_row_;
};

}  // namespace

Model new_classifier(Index n_features) {
  Model model{.options = defaults_of(ModelKind::solo)};
  model.registry.categorical[label_column] = {"_solo_doub_sim",
                                              {std::string("doublet"), std::string("singlet")}};
  for (Index i = 0; i < n_features; ++i) model.registry.continuous_keys.push_back(std::to_string(i));
  return model;
}

ClassifierFit::ClassifierFit(const SampleFeatures& features, const DoubletOptions& options, std::uint64_t key,
                             Compute& compute)
    : options_(options),
      seed_(static_cast<Index>(key >> 1U)),
      layout_(new_classifier(features.width).layout()),
      rows_(std::make_unique<FeatureRows>(features)),
      split_(Permutation(features.n_rows(), derive_key(seed_, Purpose::split)), {},
             {.batch_size = solo_batch_size}),
      sampler_(split_, {solo_batch_size, seed_}),
      weights_(layout_.n_weights),
      statistics_(layout_.n_statistics),
      snapshot_{.weights = weights_, .statistics = statistics_, .own = {0, layout_.n_weights}} {
  initialize_weights(layout_, seed_, weights_);
  initialize_statistics(layout_, statistics_);
  const Index block_cells = std::min(solo_batch_size, features.n_rows());
  const auto for_each_block = [this, block_cells](const auto& visit) {
    split_.for_each_block(split_.slots_of_rank(0, 1), block_cells, visit);
  };
  learner_ = compute.make_learner({layout_, no_prior_, *rows_, block_cells, 1, team_, Mode::training, 0,
                                   for_each_block, split_.shuffle()},
                                  snapshot_, sampler_);
  learner_->load(snapshot_);
}

ClassifierFit::~ClassifierFit() = default;

void ClassifierFit::take_step(Index number, double rate, bool is_fast) {
  const Step step = learner_->draws_cells() ? sampler_.draw(number) : sampler_.step(number);
  const StepNews news = learner_->step(
      {.own_blocks = step.own_blocks,
       .cells = step.cells,
       .blocks = step.blocks,
       .pass = {.mode = Mode::training,
                .noise = Noise(seed_, Purpose::training, number),
                .loss_scale = 1 / static_cast<float>(step.cells)},
       .adam = AdamRule::at(number + 1, rate, solo_weight_decay, is_fast ? 1e-6 : solo_epsilon),
       .own_draws = step.own_draws});
  if (news.diverged)
    refuse("A classifier diverged. Give a lower --lr, and check that the model's latent is finite.");
}

void ClassifierFit::train() {
  const bool is_fast = options_.schedule == ScheduleKind::fast;
  const Index per_epoch = sampler_.steps_per_epoch();
  const Index most_epochs = options_.max_epochs.value_or(is_fast ? fast_solo_epochs(per_epoch) : solo_epochs);
  const double peak_rate = options_.lr.value_or(is_fast ? fast_solo_rate : solo_rate);
  Plateau plateau;
  for (; epochs_ < most_epochs && plateau.length < solo_patience; ++epochs_) {
    for (Index step = epochs_ * per_epoch; step < (epochs_ + 1) * per_epoch; ++step) {
      const double left = 1 - static_cast<double>(step) / static_cast<double>(most_epochs * per_epoch);
      take_step(step, is_fast ? peak_rate * left : peak_rate, is_fast);
    }
    learner_->finish();
    if (!is_fast) plateau.record(learner_->validate(sampler_.validation_blocks(), {}).reconstruction, 0);
  }
  learner_->save(snapshot_);
  if (epochs_ * per_epoch < solo_steps_to_settle) recompute_statistics();
}

// A short run ends before batch norm's running statistics have settled.
void ClassifierFit::recompute_statistics() {
  const Index steps = std::min(sampler_.steps_per_epoch(), solo_statistics_blocks);
  std::vector<float> of_step(statistics_.size());
  std::ranges::fill(statistics_, 0);
  float cells = 0;
  for (Index number = 0; number < steps; ++number) {
    const Step step = sampler_.step(number);
    learner_->engine().run(step.own_blocks, {.mode = Mode::training, .statistics = of_step});
    cells += static_cast<float>(step.cells);
    for (std::size_t i = 0; i < of_step.size(); ++i)
      statistics_[i] += (of_step[i] - statistics_[i]) * static_cast<float>(step.cells) / cells;
  }
}

Model ClassifierFit::model() const {
  Model model = new_classifier(layout_.data.n_continuous);
  model.registry.n_cells = split_.n_cells();
  model.tensors = to_tensors(layout_, weights_, statistics_);
  return model;
}

}  // namespace syncyte
