#include "engine/evaluator.hpp"

#include <cmath>
#include <deque>
#include <limits>

#include "core/error.hpp"
#include "engine/cpu/kernels/links.hpp"
#include "engine/cpu/kernels/sparse_products.hpp"
#include "engine/cpu/kernels/subnormals.hpp"
#include "engine/cpu/layers/head_norm.hpp"
#include "engine/cpu/operations/cell_features.hpp"
#include "engine/cpu/operations/class_mixture.hpp"
#include "engine/cpu/operations/gene_encoder.hpp"
#include "engine/protein_inputs.hpp"

namespace syncyte {

using namespace cpu;

Covariates Covariates::of(Range cells, const DataShape& shape) const {
  return {rows_of(codes, cells, shape.n_code_columns()), rows_of(continuous, cells, shape.n_continuous),
          rows_of(proteins, cells, proteins.empty() ? 0 : shape.n_proteins)};
}

// Each part is made when it is first wanted.
class Evaluator::Parts {
 public:
  explicit Parts(const TrainedWeights& model)
      : model_(model),
        layout_(model.layout),
        n_latent_(layout_.options.n_latent),
        block_(layout_.data, group_cells, 0),
        decoder_inputs_(group_cells, n_latent_ + layout_.n_cell_features()) {}

  void encode(SparseCounts counts, Covariates covariates, std::span<float> means,
              std::span<float> variances) {
    in_blocks(counts.n_cells(), [&](Range cells, const Worker& worker) {
      set_covariates(covariates.of(cells, layout_.data));
      encoder_for(counts.of(cells))
          .encode(worker, rows_of(means, cells, n_latent_), rows_of(variances, cells, n_latent_));
    });
  }

  void classify(std::span<const float> means, std::span<float> probabilities) {
    const auto* const alone = layout_.find<op::Classify>();
    const Encoder& part =
        alone != nullptr ? alone->classifier : layout_.the<op::MixClasses>().parts.classifier;
    if (!classifier_) classifier_ = std::make_unique<DenseStack>(part, capacity(0));
    const Index n_classes = part.head.matrix.columns;
    const Index width = alone != nullptr ? layout_.n_cell_features() : n_latent_;
    in_blocks(std::ssize(means) / width, [&](Range cells, const Worker& worker) {
      for (Index i = 0; i < cells.size(); ++i)
        std::copy_n(&means[(cells.begin + i) * width], width, classifier_->input(i));
      classifier_->forward(worker);
      for (Index i = 0; i < cells.size(); ++i) {
        const std::span logits(classifier_->output(i), n_classes);
        log_softmax(logits);
        std::ranges::transform(logits, &probabilities[(cells.begin + i) * n_classes],
                               [](float x) { return std::exp(x); });
      }
    });
  }

  void decode(std::span<const float> z, Covariates covariates) {
    if (!head_input_) {
      head_input_ = std::make_unique<LayerInput>(head().linear, capacity(0));
      decoder_ = make_decoder(layout_.the<op::ScoreCounts>().input, *head_input_);
    }
    hidden_offsets_.assign(1, 0);
    hidden_units_.clear();
    hidden_values_.clear();
    in_blocks(std::ssize(z) / n_latent_, [&](Range cells, const Worker& worker) {
      set_decoder_inputs(worker, rows_of(z, cells, n_latent_), covariates.of(cells, layout_.data));
      run_decoder(worker, decoder_.get(), *head_input_);
      keep_hidden(*head_input_, cells.size());
    });
    tile_.resize(n_decoded() * panel_width);
    if (!layout_.data.has_size_factor) find_softmax_totals();
  }

  std::span<const float> expression(Index panel) {
    in_blocks(n_decoded(), [&](Range cells, const Worker& /*worker*/) {
      float* const tile = &tile_[cells.begin * panel_width];
      logits(panel, cells, tile);
      if (layout_.data.has_size_factor)
        return softplus_rows(tile, ones_.data(), cells.size(), panel_width, scratch_.data());
      for (Index c = 0; c < cells.size(); ++c) {
        const float log_total = log_totals_[cells.begin + c];
        for (Index i = 0; i < panel_width; ++i) tile[c * panel_width + i] -= log_total;
      }
      exp_each(tile, cells.size() * panel_width);
    });
    return tile_;
  }

  void decode_proteins(std::span<const float> z, Covariates covariates, std::span<ProteinLevel> levels) {
    const auto& spec = layout_.the<op::ScoreProteins>();
    for (std::size_t h = protein_heads_.size(); h < spec.heads.size(); ++h) {
      DenseLayer& map = protein_heads_.emplace_back(spec.heads[h].linear, capacity(0));
      protein_decoders_.push_back(make_decoder(spec.heads[h].input, map.input()));
    }
    const Index n = spec.n_proteins();
    in_blocks(std::ssize(z) / n_latent_, [&](Range cells, const Worker& worker) {
      set_decoder_inputs(worker, rows_of(z, cells, n_latent_), covariates.of(cells, layout_.data));
      for (std::size_t h = 0; h < spec.heads.size(); ++h) {
        run_decoder(worker, protein_decoders_[h].get(), protein_heads_[h].input());
        protein_heads_[h].forward(worker);
      }
      for (Index i = 0; i < cells.size() * n; ++i) {
        using namespace protein_input;
        const auto output = [&](int input) {
          return protein_heads_[head_of(input)].output().row(i / n)[run_of(input) * n + i % n];
        };
        const float softplus =
            std::max(0.0F, output(spread)) + std::log1p(std::exp(-std::abs(output(spread))));
        levels[cells.begin * n + i] = {output(background), softplus + spread_floor,
                                       1 + std::max(0.0F, output(fold)), 1 / (1 + std::exp(output(mixing)))};
      }
    });
  }

 private:
  const Layer& head() const { return layout_.the<op::ScoreCounts>().scale; }
  Capacity capacity(Index nonzeros_per_cell) const { return {layout_, group_cells, nonzeros_per_cell, 1}; }
  Index n_decoded() const { return std::ssize(hidden_offsets_) - 1; }

  template <class Visit>
  void in_blocks(Index n_cells, const Visit& visit) {
    [[maybe_unused]] const FlushSubnormals flush;
    const Range all{0, n_cells};
    for (Index i = 0; i < all.pieces(group_cells); ++i) {
      const Range cells = all.piece(i, group_cells);
      block_.cells = std::span(unnumbered_).first(cells.size());
      visit(cells, Worker{layout_, model_.weights.data(), model_.statistics.data(), block_, pass_, true, true,
                          crew_, 0, clock_});
    }
  }

  // The stack that feeds a head; null if the latent does.
  std::unique_ptr<HiddenStack> make_decoder(op::Source source, LayerInput& head_input) const {
    const auto* const stack = std::get_if<op::Decode>(&layout_.operations[source].what);
    if (stack == nullptr) return nullptr;
    if (stack->passes_input_on) head_input.pass_on(decoder_inputs_, n_latent_ + layout_.n_cell_features());
    return std::make_unique<HiddenStack>(stack->layers, capacity(0));
  }

  void set_decoder_inputs(const Worker& worker, std::span<const float> z, Covariates covariates) {
    set_covariates(covariates);
    for (Index i = 0; i < block_.size(); ++i) {
      const std::span input(decoder_inputs_.row(i), n_latent_);
      std::copy_n(&z[i * n_latent_], n_latent_, input.begin());
      if (layout_.the<op::DrawLatent>().distribution == LatentDistribution::logistic_normal) {
        log_softmax(input);
        for (float& value : input) value = std::exp(value);
      }
      write_cell_features(worker, i, input.data() + n_latent_);
    }
  }

  void run_decoder(const Worker& worker, HiddenStack* stack, LayerInput& head_input) const {
    LayerInput& first = stack != nullptr ? stack->first().input() : head_input;
    for (Index i = 0; i < block_.size(); ++i) first.set_values(worker, i, decoder_inputs_.row(i));
    if (stack == nullptr) return;
    stack->first().forward(worker);
    stack->finish(worker, head_input);
  }

  void set_covariates(Covariates covariates) {
    std::ranges::copy(covariates.codes, block_.codes.begin());
    std::ranges::copy(covariates.continuous, block_.continuous.begin());
    std::ranges::copy(covariates.proteins, block_.proteins.begin());
  }

  // Puts the counts in the block. The encoder grows with the fullest block so far.
  GeneEncoder& encoder_for(SparseCounts counts) {
    const Range entries{counts.offsets.front(), counts.offsets.back()};
    if (!encoder_ || entries.size() > std::ssize(block_.genes)) {
      const Index per_cell = divide_up(
          narrow<std::int32_t>(entries.size(), "The nonzeros in a block") * Index{5} / 4, group_cells);
      encoder_ =
          std::make_unique<GeneEncoder>(layout_.latent_encoder(), false, capacity(per_cell), unsorted_);
      block_.genes.resize(per_cell * group_cells);
      block_.counts.resize(block_.genes.size());
    }
    std::ranges::transform(counts.offsets, block_.offsets.begin(),
                           [&](Index offset) { return static_cast<std::int32_t>(offset - entries.begin); });
    std::ranges::copy(slice(counts.genes, entries), block_.genes.begin());
    std::ranges::copy(slice(counts.counts, entries), block_.counts.begin());
    return *encoder_;
  }

  void keep_hidden(const LayerInput& input, Index n_cells) {
    const SparseRows rows = input.rows({0, n_cells});
    for (Index i = 0; i < rows.size; ++i) {
      const float* const values = input.values({i, i + 1}).data;
      for (std::int32_t unit = 0; unit < input.n_unlisted(); ++unit) {
        if (values[unit] == 0) continue;
        hidden_units_.push_back(unit);
        hidden_values_.push_back(values[unit]);
      }
      hidden_units_.insert(hidden_units_.end(), rows.index + rows.begin[i], rows.index + rows.end[i]);
      hidden_values_.insert(hidden_values_.end(), rows.value + rows.begin[i], rows.value + rows.end[i]);
      hidden_offsets_.push_back(narrow<std::int32_t>(hidden_units_.size(), "The samples times --n-hidden"));
    }
  }

  void logits(Index panel, Range cells, float* tile) const {
    const Layer& layer = head();
    const std::int32_t* const begin = &hidden_offsets_[cells.begin];
    gather_rows({cells.size(), begin, begin + 1, hidden_units_.data(), hidden_values_.data()},
                panel_of(model_.weights.data(), layer.linear.matrix, panel), {tile}, false);
    if (!layer.batch_norm) return;
    PanelNorm norm;
    norm.take_running(*layer.batch_norm, panel, model_.statistics.data());
    norm.take_weights(*layer.batch_norm, panel, model_.weights.data());
    norm.apply(tile, cells.size(), tile);
  }

  // The logarithm of each cell's sum of exp(logit), from the panels' maxima and their sums about those.
  void find_softmax_totals() {
    log_totals_.resize(n_decoded());
    const Range genes{0, layout_.data.n_genes};
    in_blocks(n_decoded(), [&](Range cells, const Worker& /*worker*/) {
      std::array<float, group_cells> maxima;
      std::array<float, group_cells> sums;
      std::array<float, group_cells> largest;
      std::array<float, group_cells> totals{};
      largest.fill(std::numeric_limits<float>::lowest());
      for (Index panel = 0; panel < genes.pieces(panel_width); ++panel) {
        logits(panel, cells, scratch_.data());
        exponentiate_rows(scratch_.data(), cells.size(), genes.piece(panel, panel_width).size(),
                          maxima.data(), sums.data());
        for (Index c = 0; c < cells.size(); ++c) {
          const float ratio = std::exp(-std::abs(maxima[c] - largest[c]));
          totals[c] = maxima[c] > largest[c] ? totals[c] * ratio + sums[c] : totals[c] + sums[c] * ratio;
          largest[c] = std::max(largest[c], maxima[c]);
        }
      }
      for (Index c = 0; c < cells.size(); ++c)
        log_totals_[cells.begin + c] = largest[c] + std::log(totals[c]);
    });
  }

  TrainedWeights model_;
  const NetworkPlan& layout_;
  Index n_latent_;
  ThreadTeam team_{1};
  Crew crew_{team_, 1};
  PhaseClock clock_;
  Pass pass_;
  std::array<Index, group_cells> unnumbered_{};  // evaluation draws no noise, so cells need no numbers
  Block block_;
  Activations decoder_inputs_;          // z, and then the features
  CountsByGene unsorted_{capacity(0)};  // only a gradient needs them
  std::unique_ptr<GeneEncoder> encoder_;
  std::unique_ptr<DenseStack> classifier_;
  std::unique_ptr<HiddenStack> decoder_;
  std::unique_ptr<LayerInput> head_input_;
  std::deque<DenseLayer> protein_heads_;
  std::vector<std::unique_ptr<HiddenStack>> protein_decoders_;
  // The decoded cells' last hidden layer, as sparse rows.
  std::vector<std::int32_t> hidden_offsets_{0};
  std::vector<std::int32_t> hidden_units_;
  std::vector<float> hidden_values_;
  std::vector<float> log_totals_;
  AlignedVector<float> tile_;
  AlignedVector<float> scratch_ = AlignedVector<float>(group_cells * panel_width);
  std::vector<float> ones_ = std::vector<float>(group_cells, 1);
};

Evaluator::Evaluator(const TrainedWeights& model) : parts_(std::make_unique<Parts>(model)) {}
Evaluator::Evaluator(Evaluator&& other) noexcept = default;
Evaluator::~Evaluator() = default;

void Evaluator::encode(SparseCounts counts, Covariates covariates, std::span<float> means,
                       std::span<float> variances) {
  parts_->encode(counts, covariates, means, variances);
}
void Evaluator::classify(std::span<const float> means, std::span<float> probabilities) {
  parts_->classify(means, probabilities);
}
void Evaluator::decode(std::span<const float> z, Covariates covariates) {
  parts_->decode(z, covariates);
}
std::span<const float> Evaluator::expression(Index panel) {
  return parts_->expression(panel);
}

void Evaluator::decode_proteins(std::span<const float> z, Covariates covariates,
                                std::span<ProteinLevel> levels) {
  parts_->decode_proteins(z, covariates, levels);
}

void log_of_panel(std::span<float> values) {
  cpu::log_each(values.data(), std::ssize(values));
}

}  // namespace syncyte
