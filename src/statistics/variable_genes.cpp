#include "statistics/variable_genes.hpp"

#include <cmath>
#include <numeric>

#include "atlas/labels/gene_list.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "statistics/gene_tally.hpp"
#include "statistics/loess.hpp"
#include "store/data_identity.hpp"

namespace syncyte {
namespace {

double variance_of(const CountSums& all) {
  const long double sum = all.sum;
  const auto spread = static_cast<double>(all.squares - sum * sum / all.n);
  // What is left of a constant gene is rounding.
  return all.n < 2 || spread <= 1e-13 * all.squares ? 0 : spread / (all.n - 1);
}

void sum_over_ranks(std::span<CountSums> sums, const Communicator& ranks) {
  static_assert(sizeof(CountSums) == 3 * sizeof(double));
  ranks.combine_each(std::span(reinterpret_cast<double*>(sums.data()), 3 * sums.size()), Combine::sum);
}

struct Batch {
  Index code = 0;
  Index n_cells = 0;
  std::unique_ptr<GeneTally> tally;  // if this rank has read any of its cells
  double span = 0;                   // that the fit took; 0 if none would do
  // By gene.
  std::vector<CountSums> all;  // with n as the cells
  std::vector<double> expected_variances;
  std::vector<double> caps;
  std::vector<CountSums> capped;  // the counts above them

  double cap(Index gene) const {
    return all[gene].sum / all[gene].n + std::sqrt(expected_variances[gene] * all[gene].n);
  }

  // Of log variance against log mean, over the genes that vary.
  void fit(double first_span) {
    std::vector<double> x;
    std::vector<double> y;
    for (const CountSums& gene : all) {
      if (variance_of(gene) == 0) continue;
      x.push_back(std::log10(gene.sum / gene.n));
      y.push_back(std::log10(variance_of(gene)));
    }
    for (span = first_span; span > 0; span = span < 1 ? std::min(1.0, 1.5 * span) : 0) {
      const auto fitted = fit_loess(x, y, span);
      if (!fitted || std::ranges::any_of(*fitted, [](double value) { return !(std::abs(value) < 100); }))
        continue;
      for (std::size_t gene = 0, i = 0; gene < all.size(); ++gene)
        expected_variances[gene] = variance_of(all[gene]) == 0 ? 1 : std::pow(10.0, (*fitted)[i++]);
      return;
    }
  }

  // The variance of the capped counts about the uncapped mean, over that expected.
  double score(Index gene) const {
    const auto [n, sum, squares] = all[gene];
    if (variance_of(all[gene]) == 0) return 0;
    const double mean = sum / n;
    const CountSums& over = capped[gene];
    const double capped_sum = sum - over.sum + over.n * cap(gene);
    const double capped_squares = squares - over.squares + over.n * cap(gene) * cap(gene);
    return (n * mean * mean + capped_squares - 2 * mean * capped_sum) / ((n - 1) * expected_variances[gene]);
  }
};

// Every call is collective over the world.
class Ranker {
 public:
  Ranker(const RowChoice& choice, const RankOptions& options, const DataContext& context)
      : choice_(choice),
        options_(options),
        context_(context),
        ranks_(context.cluster.world),
        n_genes_(std::ranges::max(choice.genes) + 1),
        n_top_(std::min(options.n_top_genes, n_genes_)),
        overall_(n_genes_),
        figures_(n_genes_),
        top_ranks_(n_genes_) {}

  std::vector<GeneFigures> rank() {
    std::vector<Index> sizes(options_.batches.size());
    for (Index cell = 0; cell < choice_.cells.size(); ++cell) sizes[batch_of(cell)] += is_used(cell) ? 1 : 0;
    const Index at_once = batches_at_once();
    for (Index code = 0; code < std::ssize(sizes); ++code) {
      if (sizes[code] > 0) batches_.push_back({.code = code, .n_cells = sizes[code]});
      if (!batches_.empty() && (std::ssize(batches_) == at_once || code + 1 == std::ssize(sizes)))
        rank_batches();
    }
    agree(ranks_, [&] { report(); });
    return combine_batches();
  }

 private:
  Index batch_of(Index cell) const {
    return options_.batch_of_cell.empty() ? 0 : options_.batch_of_cell[cell];
  }
  bool is_used(Index cell) const { return options_.marks.empty() || options_.marks[cell] != 0; }

  // Thousands of batches take several passes, each over the cells of some.
  Index batches_at_once() const {
    const Index node_bytes = std::min({available_memory_bytes(), context_.max_memory.value_or(Index{1} << 50),
                                       mappable_bytes(false).value_or(Index{1} << 50)}) /
                             2;
    const Index bytes =
        ranks_.combine(std::min<Index>(node_bytes / context_.cluster.node.size(), 512 << 20), Combine::min);
    constexpr Index gene_bytes = GeneTally::bytes_per_gene + 2 * sizeof(CountSums) + 2 * sizeof(double);
    return std::max<Index>(1, bytes / (gene_bytes * n_genes_));
  }

  // Calls add(batch, part of a row) for the cells of these batches. Each thread has its own genes.
  template <class Add>
  void read(std::span<Batch* const> batches, const Add& add) {
    const Cluster& cluster = context_.cluster;
    std::vector<Batch*> by_code(options_.batches.size());
    Index n_cells = 0;
    for (Batch* const batch : batches) {
      by_code[batch->code] = batch;
      n_cells += batch->n_cells;
    }
    std::optional<CellSelection> fewer;
    if (n_cells < choice_.cells.size()) {
      const CellMarks marks(cluster, choice_.cells.size(), "marks on the cells");
      const Range own = Range{0, marks.size()}.part(cluster.node.rank(), cluster.node.size());
      for (Index cell = own.begin; cell < own.end; ++cell)
        marks[cell] = is_used(cell) && by_code[batch_of(cell)] != nullptr ? 1 : 0;
      marks.publish();
      fewer = choice_.cells.narrowed(marks, cluster);
    }

    ThreadTeam& team = context_.team;
    std::vector<Batch*> owners;
    RowReader reader({choice_.inputs, fewer ? *fewer : choice_.cells, choice_.genes, choice_.takes_any_value},
                     cluster, team);
    reader.read_all(cached_slab_work(team), "Ranking genes", context_.reporter, [&](const RowSlab& slab) {
      owners.clear();
      for (std::size_t i = 0; i < slab.cells.size(); ++i) {
        const Index row = fewer ? fewer->row(slab.cells[i]) : 0;
        const Index cell = fewer ? choice_.cells.cells_in({row, row}).begin : slab.cells[i];
        Batch* const batch = owners.emplace_back(by_code[batch_of(cell)]);
        if (options_.digest != nullptr && batch->all.empty())
          *options_.digest += digest_of_row(cell, slab.rows[i]);
        if (!batch->tally && batch->all.empty()) batch->tally = std::make_unique<GeneTally>(n_genes_);
      }
      team.run([&](int thread) {
        const Range genes = Range{0, n_genes_}.part(thread, team.size());
        for (std::size_t i = 0; i < owners.size(); ++i) {
          const CountRow row = slab.rows[i];
          const Range own{std::ranges::lower_bound(row.genes, genes.begin) - row.genes.begin(),
                          std::ranges::lower_bound(row.genes, genes.end) - row.genes.begin()};
          add(*owners[i], CountRow{slice(row.genes, own), slice(row.counts, own)});
        }
      });
    });
  }

  void rank_batches() {
    std::vector<Batch*> batches;
    batches.reserve(batches_.size());
    for (Batch& batch : batches_) batches.push_back(&batch);
    read(batches, [](Batch& batch, CountRow row) { batch.tally->add(row); });
    for (Batch& batch : batches_) sum_tallies(batch);
    fit_batches();
    std::erase_if(batches, [&](Batch* batch) { return batch->span == 0 || cap_from_tally(*batch); });
    if (!batches.empty()) {
      read(batches, [](Batch& batch, CountRow row) {
        for (std::size_t i = 0; i < row.genes.size(); ++i) {
          if (row.counts[i] > batch.caps[row.genes[i]]) batch.capped[row.genes[i]].add(row.counts[i]);
        }
      });
    }
    for (Batch& batch : batches_) take_scores(batch);
    batches_.clear();
  }

  void sum_tallies(Batch& batch) {
    batch.all.resize(n_genes_);
    for (Index gene = 0; batch.tally && gene < n_genes_; ++gene)
      batch.all[gene] = {0, batch.tally->sum(gene), batch.tally->squares(gene)};
    sum_over_ranks(batch.all, ranks_);
    for (Index gene = 0; gene < n_genes_; ++gene) {
      overall_[gene].n += batch.all[gene].n = static_cast<double>(batch.n_cells);
      overall_[gene].sum += batch.all[gene].sum;
      overall_[gene].squares += batch.all[gene].squares;
    }
    batch.expected_variances.resize(n_genes_);
  }

  void fit_batches() {
    ThreadTeam& team = context_.team;
    team.run([&](int thread) {
      const Index step = Index{ranks_.size()} * team.size();
      for (Index i = Index{thread} * ranks_.size() + ranks_.rank(); i < std::ssize(batches_); i += step)
        batches_[i].fit(options_.span);
    });
    for (Batch& batch : batches_) {
      batch.span = ranks_.combine(batch.span, Combine::max);
      ranks_.combine_each(std::span(batch.expected_variances), Combine::sum);
    }
  }

  // False if the counts must be read again.
  bool cap_from_tally(Batch& batch) const {
    batch.capped.resize(n_genes_);
    bool is_complete = true;
    for (Index gene = 0; gene < n_genes_; ++gene) {
      batch.caps.push_back(batch.cap(gene));
      if (batch.tally && !batch.tally->add_above(gene, batch.caps[gene], batch.capped[gene]))
        is_complete = false;
    }
    batch.tally.reset();
    if (ranks_.all(is_complete)) return true;
    std::ranges::fill(batch.capped, CountSums());
    return false;
  }

  // Equal scores go by the genes' order.
  void take_scores(Batch& batch) {
    const std::string label = to_text(options_.batches[batch.code]);
    if (batch.span == 0)
      return left_out_.push_back(fmt::format("{} ({})", label, counted(batch.n_cells, "cell")));
    if (batch.span != options_.span) widened_.push_back(fmt::format("{} (to {:.2g})", label, batch.span));
    widest_span_ = std::max(widest_span_, batch.span);
    ++n_scored_;
    sum_over_ranks(batch.capped, ranks_);
    std::vector<std::pair<double, Index>> order;
    for (Index gene = 0; gene < n_genes_; ++gene) {
      order.emplace_back(-batch.score(gene), gene);
      figures_[gene].normalized_variance -= order.back().first;
    }
    std::ranges::partial_sort(order, order.begin() + n_top_);
    for (std::int32_t rank = 0; rank < n_top_; ++rank) top_ranks_[order[rank].second].push_back(rank);
  }

  void report() const {
    Reporter& reporter = context_.reporter;
    const bool has_batches = !options_.batch_of_cell.empty();
    if (n_scored_ == 0) {
      refuse(
          "Genes cannot be ranked: the loess fit of variance against mean is singular at any span{}, because "
          "too few "
          "genes differ in their means. {}",
          has_batches ? " in every batch" : "",
          has_batches ? "Give --hvg-batch-key larger batches, or leave it out."
                      : "Use more cells, or leave out --n-top-genes.");
    }
    if (!widened_.empty()) {
      reporter.warn(fmt::format(
          "The loess fit is singular at span {}, as many genes share a mean, so the span was widened {}.",
          options_.span,
          has_batches ? fmt::format("for {}: {}", counted(std::ssize(widened_), "batch", "batches"),
                                    list_some(widened_))
                      : fmt::format("to {:.2g}", widest_span_)));
    }
    if (!left_out_.empty()) {
      reporter.warn(
          fmt::format("{} left out of ranking the genes, as the loess fit is singular at any span: {}.",
                      counted(std::ssize(left_out_), "batch is", "batches are"), list_some(left_out_)));
    }
    if (options_.n_top_genes > n_genes_)
      reporter.warn(fmt::format("--n-top-genes is {}, and there are only {}: all are kept.",
                                options_.n_top_genes, counted(n_genes_, "gene")));
    reporter.say(fmt::format("Chose the {} most variable of {} by Seurat v3, over {}{}.", with_commas(n_top_),
                             counted(n_genes_, "gene"), counted(std::llround(overall_[0].n), "cell"),
                             has_batches ? " in " + counted(n_scored_, "batch", "batches") : ""));
  }

  std::vector<GeneFigures> combine_batches() {
    std::vector<std::tuple<double, double, Index>> order;
    for (Index gene = 0; gene < n_genes_; ++gene) {
      GeneFigures& figures = figures_[gene];
      std::vector<std::int32_t>& ranks = top_ranks_[gene];
      std::ranges::sort(ranks);
      if (!ranks.empty()) figures.rank = (ranks[(ranks.size() - 1) / 2] + ranks[ranks.size() / 2]) / 2.0;
      figures.n_batches = std::ssize(ranks);
      figures.mean = overall_[gene].sum / overall_[gene].n;
      figures.variance = variance_of(overall_[gene]);
      figures.normalized_variance /= static_cast<double>(n_scored_);
      auto& [first, second, place] =
          order.emplace_back(figures.rank.value_or(INFINITY), -figures.n_batches, gene);
      if (options_.flavor == HvgFlavor::seurat_v3_paper) std::swap(first, second);
    }
    std::ranges::sort(order);
    for (Index i = 0; i < n_top_; ++i) figures_[std::get<2>(order[i])].is_highly_variable = true;
    return std::move(figures_);
  }

  const RowChoice& choice_;
  const RankOptions& options_;
  const DataContext& context_;
  const Communicator& ranks_;
  Index n_genes_;
  Index n_top_;
  std::vector<Batch> batches_;  // in hand
  Index n_scored_ = 0;
  double widest_span_ = 0;
  std::vector<std::string> widened_;
  std::vector<std::string> left_out_;
  // By gene.
  std::vector<CountSums> overall_;
  std::vector<GeneFigures> figures_;
  std::vector<std::vector<std::int32_t>> top_ranks_;
};

}  // namespace

std::vector<GeneFigures> rank_genes(const RowChoice& choice, const RankOptions& options,
                                    const DataContext& context) {
  return Ranker(choice, options, context).rank();
}

}  // namespace syncyte
