#include "inference/gene_comparison.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

#include "core/text.hpp"

namespace syncyte {
namespace {

// scvi-tools' constants.
constexpr double rare_mean_count = 0.01;
constexpr double rare_quantile = 0.9;
constexpr double least_pseudocount = 1e-10;
constexpr double odds_epsilon = 1e-8;
constexpr double totalvi_pseudocount = 1e-5;
constexpr float protein_prior_count = 0.1F;

// The value at this place among the sorted values, interpolated. It reorders them.
double value_at(std::span<float> values, double place) {
  const auto below = values.begin() + static_cast<Index>(place);
  std::ranges::nth_element(values, below);
  if (below + 1 == values.end()) return *below;
  return std::lerp(double{*below}, double{*std::min_element(below + 1, values.end())},
                   place - std::floor(place));
}

// As NumPy's.
double quantile_of(std::span<float> values, double level) {
  return value_at(values, level * static_cast<double>(values.size() - 1));
}

// Selection is slow for its unpredictable branches. Samples come in random order, so the first few bracket
// the median, and one pass without branches leaves a fifth of them to select from.
double median_of(std::span<float> values, std::vector<float>& kept) {
  constexpr std::size_t few = 256;
  if (values.size() < 4 * few) return quantile_of(values, 0.5);
  const auto low = static_cast<float>(quantile_of(values.first(few), 0.4));
  const auto high = static_cast<float>(quantile_of(values.first(few), 0.6));
  kept.resize(values.size());
  std::size_t n_below = 0;
  std::size_t n_kept = 0;
  for (const float value : values) {
    kept[n_kept] = value;
    n_below += static_cast<std::size_t>(value < low);
    n_kept += static_cast<std::size_t>(value >= low) & static_cast<std::size_t>(value <= high);
  }
  const double place = static_cast<double>(values.size() - 1) / 2 - static_cast<double>(n_below);
  if (place < 0 || place + 1 >= static_cast<double>(n_kept)) return quantile_of(values, 0.5);
  return value_at(std::span(kept).first(n_kept), place);
}

bool is_rare(const ComparisonSide& side, Index gene) {
  return side.mean(gene, 0) < rare_mean_count;
}

// A high quantile, over the genes that a side hardly has, of each one's largest sample.
double rare_gene_level(const ComparisonSide& side, std::span<const float> largest) {
  std::vector<float> levels;
  for (Index gene = 0; gene < std::ssize(largest); ++gene) {
    if (is_rare(side, gene)) levels.push_back(largest[gene]);
  }
  return levels.empty() ? least_pseudocount : quantile_of(levels, rare_quantile);
}

}  // namespace

std::string comparison_header(const DeOptions& options) {
  const bool is_change = options.mode == DeMode::change;
  return fmt::format(
      "gene,{},bayes_factor,scale1,scale2,{}raw_mean1,raw_mean2,non_zeros_proportion1,non_zeros_proportion2,"
      "raw_normalized_mean1,raw_normalized_mean2,{}comparison,group1,group2{}\n",
      is_change ? "proba_de,proba_not_de" : "proba_m1,proba_m2",
      is_change ? "pseudocounts,delta,lfc_mean,lfc_median,lfc_std,lfc_min,lfc_max," : "",
      is_change ? fmt::format("is_de_fdr_{},", options.fdr_target) : "",
      options.within.empty() ? "" : ",within");
}

GeneComparer::GeneComparer(const TrainedWeights& model, std::span<const std::string> genes,
                           const DeOptions& options, GpuEvaluator* gpu, const ProteinDecoder* proteins)
    : genes_(genes),
      options_(options),
      first_(model),
      second_(model),
      gpu_(gpu),
      shape_(model.layout.data),
      proteins_(proteins),
      largest_(2 * genes.size()),
      results_(genes.size()) {}

void GeneComparer::find_largest(Evaluator& decoder, const ComparisonSide& side,
                                std::span<float> by_gene) const {
  const Range all{0, std::ssize(genes_)};
  for (Index panel = 0; panel < all.pieces(panel_width); ++panel) {
    const Range genes = all.piece(panel, panel_width);
    if (std::ranges::none_of(std::views::iota(genes.begin, genes.end),
                             [&](Index gene) { return is_rare(side, gene); }))
      continue;
    const std::span<const float> samples = decoder.expression(panel);
    std::array<float, panel_width> largest{};
    for (std::size_t row = 0; row < samples.size(); row += panel_width) {
      for (Index i = 0; i < panel_width; ++i) largest[i] = std::max(largest[i], samples[row + i]);
    }
    std::copy_n(largest.begin(), genes.size(), &by_gene[genes.begin]);
  }
}

void GeneComparer::compare_proteins(const ComparisonSide& first, const ComparisonSide& second,
                                    const ChangeTest& test) {
  const Range all{0, shape_.n_proteins};
  const std::array sides{&first, &second};
  std::array<std::vector<ProteinLevel>, 2> levels;
  for (std::size_t s = 0; s < 2; ++s) proteins_->decode(first_, sides[s]->draws(), shape_, levels[s]);
  const Index n_samples = std::ssize(levels[0]) / all.size();
  std::array<std::vector<float>, 2> tiles;
  for (Index panel = 0; panel < all.pieces(panel_width); ++panel) {
    const Range some = all.piece(panel, panel_width);
    for (std::size_t s = 0; s < 2; ++s) {
      tiles[s].assign(n_samples * panel_width, protein_prior_count);
      for (Index i = 0; i < n_samples * some.size(); ++i) {
        const Index place = i / some.size() * all.size() + some.begin + i % some.size();
        tiles[s][i / some.size() * panel_width + i % some.size()] +=
            denoised(levels[s][place], sides[s]->background_noise[place]);
      }
    }
    compare_panel(tiles[0], tiles[1], {shape_.n_genes + some.begin, shape_.n_genes + some.end}, test);
  }
}

void GeneComparer::compare_panel(std::span<const float> a, std::span<const float> b, Range genes,
                                 const ChangeTest& test) {
  const auto [is_change, fold, pseudocount] = test;
  std::array<float, panel_width> sum_a{};
  std::array<float, panel_width> sum_b{};
  std::array<std::int32_t, panel_width> above{};
  std::array<std::int32_t, panel_width> below{};
  for (std::size_t row = 0; row < a.size(); row += panel_width) {
    const float* const x = &a[row];
    const float* const y = &b[row];
    for (Index i = 0; i < panel_width; ++i) {
      sum_a[i] += x[i];
      sum_b[i] += y[i];
    }
    if (is_change) {
      // The tails of the log fold change, without its logarithms.
      for (Index i = 0; i < panel_width; ++i) {
        above[i] += static_cast<int>(x[i] + pseudocount >= fold * (y[i] + pseudocount));
        below[i] += static_cast<int>(fold * (x[i] + pseudocount) < y[i] + pseudocount);
      }
    } else {
      for (Index i = 0; i < panel_width; ++i) above[i] += static_cast<int>(x[i] > y[i]);
    }
  }
  const double n = static_cast<double>(a.size()) / panel_width;
  for (Index i = 0; i < genes.size(); ++i)
    results_[genes.begin + i] = {std::max(above[i], below[i]) / n, sum_a[i] / n, sum_b[i] / n};
  if (is_change) describe_fold_changes(a, b, genes, test.offset());
}

void GeneComparer::describe_fold_changes(std::span<const float> a, std::span<const float> b, Range genes,
                                         float offset) {
  const Index n = std::ssize(a) / panel_width;
  changes_.resize(a.size());
  float* const changes = changes_.data();
#pragma omp simd
  for (Index i = 0; i < n * panel_width; ++i) changes[i] = (a[i] + offset) / (b[i] + offset);
  log_of_panel(changes_);

  std::array<double, panel_width> sum{};
  std::array<double, panel_width> squares{};
  std::array<float, panel_width> least;
  std::array<float, panel_width> most;
  least.fill(INFINITY);
  most.fill(-INFINITY);
  for (Index sample = 0; sample < n; ++sample) {
    float* const row = changes + sample * panel_width;
#pragma omp simd
    for (Index i = 0; i < panel_width; ++i) {
      const float change = row[i] *= std::numbers::log2e_v<float>;
      sum[i] += change;
      squares[i] += double{change} * change;
      least[i] = change < least[i] ? change : least[i];
      most[i] = change > most[i] ? change : most[i];
    }
  }
  std::vector<float> of_gene(n);
  std::vector<float> near_median;
  for (Index i = 0; i < genes.size(); ++i) {
    for (Index sample = 0; sample < n; ++sample) of_gene[sample] = changes[sample * panel_width + i];
    const double mean = sum[i] / static_cast<double>(n);
    results_[genes.begin + i].fold_change = {
        mean, median_of(of_gene, near_median),
        std::sqrt(std::max(0.0, squares[i] / static_cast<double>(n) - mean * mean)), least[i], most[i]};
  }
}

std::string GeneComparer::rows(const ComparisonSide& first, const ComparisonSide& second) const {
  std::vector<Index> order(genes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [this](Index gene) { return results_[gene].probability; });
  const bool is_change = options_.mode == DeMode::change;
  const std::string names =
      fmt::format("{},{},{}{}\n", csv_field(first.name + " vs " + second.name), csv_field(first.name),
                  csv_field(second.name), first.within ? ',' + csv_field(*first.within) : "");
  std::string csv;
  const auto out = std::back_inserter(csv);
  double false_discoveries = 0;
  double discoveries = 0;
  for (const Index gene : order) {
    const GeneChange& result = results_[gene];
    const double p = result.probability;
    fmt::format_to(out, "{},{:.7g},{:.7g},{:.7g},{:.7g},{:.7g},", csv_field(genes_[gene]), p, 1 - p,
                   std::log(p + odds_epsilon) - std::log(1 - p + odds_epsilon), result.scale1, result.scale2);
    if (is_change)
      fmt::format_to(out, "{:.7g},{},{:.7g},", pseudocount_, options_.delta,
                     fmt::join(result.fold_change, ","));
    // A protein has no share of a library.
    const bool is_protein = gene >= shape_.n_genes;
    for (Index kind = 0; kind < n_gene_sums - (is_protein ? 1 : 0); ++kind)
      fmt::format_to(out, "{:.7g},{:.7g},", first.mean(gene, kind), second.mean(gene, kind));
    if (is_protein) csv += ",,";
    // The rate can only rise down the list, so those that pass are its head.
    false_discoveries += 1 - p;
    if (is_change) csv += false_discoveries / ++discoveries <= options_.fdr_target ? "True," : "False,";
    csv += names;
  }
  return csv;
}

std::span<const GeneChange> GeneComparer::measure(const ComparisonSide& first, const ComparisonSide& second) {
  const bool is_change = options_.mode == DeMode::change;
  const bool estimates_pseudocount = is_change && shape_.n_proteins == 0;
  const std::span<float> of_first = std::span(largest_).first(genes_.size());
  const std::span<float> of_second = std::span(largest_).last(genes_.size());
  if (gpu_ != nullptr) {
    gpu_->decode_sides(first.draws(), second.draws(), largest_);
  } else {
    first_.decode(first.z, first.draws().covariates);
    second_.decode(second.z, second.draws().covariates);
    if (estimates_pseudocount) find_largest(first_, first, of_first);
    if (estimates_pseudocount) find_largest(second_, second, of_second);
  }
  if (shape_.n_proteins > 0) pseudocount_ = totalvi_pseudocount;
  if (estimates_pseudocount) {
    const double level = std::max(rare_gene_level(first, of_first), rare_gene_level(second, of_second));
    pseudocount_ = std::max(least_pseudocount, level / static_cast<double>(genes_.size()));
  }
  const ChangeTest test{is_change, static_cast<float>(std::exp2(options_.delta)),
                        static_cast<float>(pseudocount_)};
  if (gpu_ != nullptr) gpu_->compare_sides(test, results_);
  const Range all{0, shape_.n_genes};
  for (Index panel = 0; gpu_ == nullptr && panel < all.pieces(panel_width); ++panel)
    compare_panel(first_.expression(panel), second_.expression(panel), all.piece(panel, panel_width), test);
  if (shape_.n_proteins > 0) compare_proteins(first, second, test);
  return results_;
}

std::string GeneComparer::compare(const ComparisonSide& first, const ComparisonSide& second) {
  measure(first, second);
  return rows(first, second);
}

}  // namespace syncyte
