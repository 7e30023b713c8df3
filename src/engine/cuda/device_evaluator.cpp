// A trained model, run forwards on a few thousand rows at a time.
#include "engine/cuda/device_evaluator.hpp"

#include <cmath>

#include "core/error.hpp"
#include "engine/cuda/operations/decoder.hpp"

namespace syncyte::cuda {
namespace {

constexpr Index pass_block_rows = 128;
constexpr Index pass_blocks = 32;
constexpr Index pass_rows = pass_blocks * pass_block_rows;
constexpr Capacity pass_capacity{pass_block_rows, pass_blocks};

void softmax_rows(std::span<float> values, Index width) {
  for (Index first = 0; first < std::ssize(values); first += width) {
    const std::span<float> row = values.subspan(first, width);
    const float largest = std::ranges::max(row);
    float total = 0;
    for (float& value : row) total += value = std::exp(value - largest);
    for (float& value : row) value /= total;
  }
}

class DeviceEvaluator final : public GpuEvaluator {
 public:
  DeviceEvaluator(const TrainedWeights& model, Index max_draws, const GpuOptions& options)
      : layout_(model.layout),
        n_genes_(layout_.data.n_genes),
        n_latent_(layout_.options.n_latent),
        max_draws_(max_draws),
        max_nonzeros_(std::min(pass_rows * n_genes_, std::max<Index>(n_genes_, 1 << 22))),
        order_(layout_),
        memory_(options.ranks_on_gpu),
        lanes_(memory_, options.precision),
        column_sums_(lanes_.side.stream()),
        inputs_(memory_, layout_, pass_rows, max_nonzeros_, 0),
        encoder_(memory_, layout_.latent_encoder(), false, inputs_, pass_capacity),
        latent_(memory_, encoder_, inputs_, layout_.n_cell_features(), pass_capacity, pass_capacity),
        statistics_(memory_.plan_copy(model.statistics)),
        z_(memory_.plan<float>(pass_rows * n_latent_)),
        factors_(memory_.plan<float>(max_draws)),
        largest_(memory_.plan<float>(2 * n_genes_)),
        block_cells_(memory_.plan<int>(pass_blocks)),
        chosen_(memory_.plan<Index>(n_genes_)),
        changes_(memory_.plan<GeneChange>(n_genes_)) {
    if (const auto* const stack = layout_.find<op::Decode>())
      decoder_.emplace(memory_, *stack, latent_, pass_capacity);
    if (head().batch_norm) head_norm_.emplace(memory_, head(), pass_rows, pass_blocks);
    // A norm also writes the idle rows of a pass's last block.
    const Index draw_rows = head_norm_ ? round_up(max_draws, pass_block_rows) : max_draws;
    first_ = memory_.plan_grid(draw_rows, n_genes_);
    second_ = memory_.plan_grid(draw_rows, n_genes_);
    std::vector<float> by_rows(order_.size());
    order_.for_each_line([&](Index on_host, Index here) {
      std::copy_n(&model.weights[on_host], panel_width, &by_rows[here]);
    });
    weights_ = memory_.plan_copy<float>(by_rows);
    // A pass's idle rows have no entries here.
    encoder_.leave_gene_job();
    memory_.allocate(stream());
    lanes_.main.start();
  }

  void encode(SparseCounts counts, Covariates covariates, std::span<float> means,
              std::span<float> variances) override {
    const ProfilerRange range("encode");
    for (Range cells; cells.end < counts.n_cells();) {
      cells.begin = cells.end;
      const Index first = counts.offsets[cells.begin];
      std::vector<Range> entries;
      for (; cells.end < counts.n_cells() && cells.size() < pass_rows &&
             counts.offsets[cells.end + 1] - first <= max_nonzeros_;
           ++cells.end)
        entries.push_back({counts.offsets[cells.end] - first, counts.offsets[cells.end + 1] - first});
      if (cells.empty())
        fail("A cell has more nonzeros than the model has genes. This is a fault in syncyte.");

      const LayerPass pass = start_pass(covariates, cells);
      const SparseRows rows = inputs_.counts();
      const Range nonzeros{first, counts.offsets[cells.end]};
      stream().upload<Range>(entries, rows.entries);
      stream().upload(slice(counts.genes, nonzeros), rows.genes);
      stream().upload(slice(counts.counts, nonzeros), rows.counts);
      gather_genes(stream(), static_cast<int>(cells.size()), encoder_.gene_job(pass));
      encoder_.forward({pass, pass});
      latent_.download_posteriors(pass, rows_of(means, cells, n_latent_),
                                  rows_of(variances, cells, n_latent_));
    }
  }

  void add_expression(Draws draws, std::span<const float> factors, std::span<const Index> genes) override {
    const ProfilerRange range("expression");
    ExpressionJob job = find_logits(draws, first_);
    job.sums = second_.array.data();
    job.factors = factors_.data();
    job.chosen = chosen_.data();
    job.n_chosen = static_cast<int>(genes.size());
    if (!std::exchange(has_sums_, true)) stream().zero(job.sums, std::ssize(factors) * job.n_chosen);
    stream().upload(factors, factors_.data());
    stream().upload(genes, chosen_.data());
    express(stream(), count_of(draws), job);
  }

  void take_expression(std::span<float> sums) override {
    stream().download(second_.array.data(), sums);
    has_sums_ = false;
  }

  void decode_sides(Draws first, Draws second, std::span<float> largest) override {
    const ProfilerRange range("decode");
    sides_ = {count_of(first), static_cast<int>(n_genes_), first_, second_};
    express(stream(), sides_.n_samples, find_logits(first, first_));
    express(stream(), sides_.n_samples, find_logits(second, second_));
    find_largest(stream(), sides_, largest_.data());
    stream().download(largest_.data(), largest);
  }

  void compare_sides(const ChangeTest& test, std::span<GeneChange> by_gene) override {
    const ProfilerRange range("compare");
    compare_genes(stream(), sides_, test, changes_.data());
    stream().download(changes_.data(), by_gene);
  }

 private:
  const Stream& stream() const { return lanes_.main.stream(); }
  const Layer& head() const { return layout_.the<op::ScoreCounts>().scale; }
  int count_of(Draws draws) const { return static_cast<int>(std::ssize(draws.z) / n_latent_); }

  LayerPass start_pass(Covariates covariates, Range cells) {
    std::vector<int> sizes(cells.pieces(pass_block_rows));
    for (Index i = 0; int& size : sizes) size = static_cast<int>(cells.piece(i++, pass_block_rows).size());
    stream().upload<int>(sizes, block_cells_.data());
    const LayerPass pass{.lanes = lanes_,
                         .column_sums = column_sums_,
                         .order = order_,
                         .rows = {.block_cells = block_cells_.data(),
                                  .block_rows = static_cast<int>(std::min(pass_block_rows, cells.size())),
                                  .blocks = static_cast<int>(sizes.size())},
                         .weights = weights_.data(),
                         .statistics = statistics_.data(),
                         .categories = inputs_.categories()};
    const CellFacts facts = inputs_.facts(pass);
    stream().upload(rows_of(covariates.codes, cells, facts.n_codes), facts.codes);
    stream().upload(rows_of(covariates.continuous, cells, facts.n_continuous), facts.continuous);
    return pass;
  }

  ExpressionJob find_logits(Draws draws, Grid logits) {
    const Range all{0, count_of(draws)};
    if (all.size() > max_draws_)
      fail("The GPU was not set up for {} draws. This is a fault in syncyte.", all.size());
    const MapGrids map = order_.grids(weights_.data(), head().linear);
    for (Index i = 0; i < all.pieces(pass_rows); ++i) {
      const Range rows = all.piece(i, pass_rows);
      const auto own = rows_of(draws.z, rows, n_latent_);
      std::vector<float> z(own.begin(), own.end());
      if (layout_.the<op::DrawLatent>().distribution == LatentDistribution::logistic_normal)
        softmax_rows(z, n_latent_);
      const LayerPass pass = start_pass(draws.covariates, rows);
      stream().upload<float>(z, z_.data());
      leave_latent(stream(), static_cast<int>(rows.size()), latent_.job(pass), z_.data());
      if (decoder_) decoder_->forward({pass, pass});
      const Grid out = logits.from_row(rows.begin);
      lanes_.main.multiply({(decoder_ ? decoder_->output() : latent_.output()).values}, {map.inputs}, out,
                           static_cast<int>(rows.size()), in_whole_vectors(n_genes_),
                           in_whole_vectors(head().linear.n_dense));
      if (head_norm_) head_norm_->forward(pass, {out, out});
    }
    return {static_cast<int>(n_genes_), layout_.data.has_size_factor, {logits, map.bias}};
  }

  const NetworkPlan& layout_;
  Index n_genes_;
  Index n_latent_;
  Index max_draws_;
  Index max_nonzeros_;  // of a pass
  WeightOrder order_;
  DeviceMemory memory_;
  Lanes lanes_;
  ColumnSums column_sums_;
  CellInputs inputs_;
  GeneEncoder encoder_;
  LatentDraw latent_;
  std::optional<Decoder> decoder_;
  std::optional<Activation> head_norm_;
  DeviceArray<float> weights_, statistics_, z_, factors_, largest_;
  DeviceArray<int> block_cells_;
  DeviceArray<Index> chosen_;
  DeviceArray<GeneChange> changes_;
  DeviceGrid first_;
  DeviceGrid second_;  // or the sums of expression
  bool has_sums_ = false;
  Sides sides_;
};

}  // namespace

std::unique_ptr<GpuEvaluator> make_device_evaluator(const TrainedWeights& model, Index max_draws,
                                                    const GpuOptions& options) {
  return std::make_unique<DeviceEvaluator>(model, max_draws, options);
}

}  // namespace syncyte::cuda
