#include "statistics/cell_metrics.hpp"

#include <bit>
#include <numeric>

#include "statistics/small_counts.hpp"
#include "store/data_identity.hpp"

namespace syncyte {

// One thread's sums.
class CellMetrics::Summer {
 public:
  // `sets` is by the row's genes, and `out` is the cell's row of values.
  void sum_cell(CountRow row, std::span<const std::uint32_t> sets, std::span<float> out) {
    const std::size_t n = row.counts.size();
    tally_counts(row.counts);
    out[0] = static_cast<float>(n);
    sum_largest(out.subspan(1));
    // Few genes are in any set, and no branch could guess which.
    places_.resize(n + 1);
    std::size_t n_found = 0;
    for (std::size_t e = 0; e < n; ++e) {
      places_[n_found] = static_cast<std::int32_t>(e);
      n_found += sets[row.genes[e]] != 0 ? 1 : 0;
    }
    std::array<double, GeneSets::most_sets> sums{};
    for (const std::int32_t e : std::span(places_).first(n_found)) {
      for (std::uint32_t bits = sets[row.genes[e]]; bits != 0; bits &= bits - 1)
        sums[std::countr_zero(bits)] += row.counts[e];
    }
    for (std::size_t i = first_set; i < out.size(); ++i) out[i] = static_cast<float>(sums[i - first_set]);
  }

  void add_to_genes(CountRow row) {
    for (std::size_t e = 0; e < row.genes.size(); ++e) {
      OfGene& gene = genes_[row.genes[e]];
      gene.n_cells += 1;
      gene.counts += row.counts[e];
    }
  }

  // Adds the sums of the stored genes at their `places`, and starts anew with `n_genes`.
  void hand_over(std::span<const std::int32_t> places, GeneTotals& totals, Index n_genes) {
    for (std::size_t gene = 0; gene < places.size(); ++gene) {
      if (places[gene] < 0) continue;
      totals.n_cells[places[gene]] += static_cast<Index>(genes_[gene].n_cells);
      totals.counts[places[gene]] += genes_[gene].counts;
    }
    genes_.assign(n_genes, {});
  }

 private:
  static constexpr std::size_t small_counts = 64;
  // Most counts are 1, so with one table each addition would wait for the one before.
  static constexpr std::size_t n_tables = 4;

  struct OfGene {
    double n_cells = 0;
    double counts = 0;
  };

  void tally_counts(std::span<const float> counts) {
    tables_ = {};
    others_.clear();
    places_.resize(counts.size());
    std::ranges::transform(counts, places_.begin(),
                           [](float count) { return small_whole(count, small_counts); });
    for (std::size_t e = 0; e < counts.size(); ++e) {
      ++tables_[e % n_tables][places_[e]];
      if (places_[e] == 0) [[unlikely]]
        others_.push_back(counts[e]);
    }
    std::ranges::sort(others_);
  }

  // The total, and then that of each of top_genes, from the largest count down.
  void sum_largest(std::span<float> out) {
    double sum = 0;
    Index n_taken = 0;
    std::size_t top = 0;
    const auto take = [&](double count, Index times) {
      for (; top < top_genes.size() && n_taken + times >= top_genes[top]; ++top)
        out[1 + top] = static_cast<float>(sum + count * static_cast<double>(top_genes[top] - n_taken));
      sum += count * static_cast<double>(times);
      n_taken += times;
    };
    for (std::size_t count = small_counts; count-- > 0;) {
      for (; !others_.empty() && others_.back() > static_cast<float>(count); others_.pop_back())
        take(others_.back(), 1);
      Index times = 0;
      for (const auto& table : tables_) times += table[count];
      if (count > 0) take(static_cast<double>(count), times);
    }
    take(0, top_genes.back());
    out[0] = static_cast<float>(sum);
  }

  std::array<std::array<std::int32_t, small_counts>, n_tables> tables_{};
  std::vector<float> others_;
  std::vector<std::int32_t> places_;
  std::vector<OfGene> genes_;
};

CellMetrics::CellMetrics(const Inputs& inputs, const CellSelection& cells, const GeneSets& sets,
                         const DataContext& context, GeneTotals* genes, std::uint64_t* digest)
    : width_(first_set + std::ssize(sets.names())),
      values_(context.cluster, cells.size() * width_, "the cells' metrics") {
  const Cluster& cluster = context.cluster;
  ThreadTeam& team = context.team;
  if (cluster.n_nodes() > 1) values_.fill(cluster.node, 0);
  const std::size_t n_joined = inputs.genes().names().size();
  if (genes != nullptr) *genes = {std::vector<Index>(n_joined), std::vector<double>(n_joined)};
  std::vector<Summer> summers(team.size());
  std::vector<std::uint64_t> digests(team.size());
  Index gene_list = -1;
  std::vector<std::uint32_t> sets_of_gene;
  std::vector<std::int32_t> places;
  const auto hand_over = [&](Index n_genes) {
    for (Summer& summer : genes == nullptr ? std::span<Summer>() : summers)
      summer.hand_over(places, *genes, n_genes);
  };
  RowReader({inputs, cells, {}}, cluster, team)
      .read_all(cached_slab_work(team), "Measuring", context.reporter, [&](const RowSlab& slab) {
        const Index input = inputs.input_of_row(cells.row(slab.cells[0]));
        if (std::exchange(gene_list, inputs[input].gene_list) != inputs[input].gene_list) {
          hand_over(inputs[input].n_genes);
          sets_of_gene = sets.of_input(input);
          places = inputs.gene_places(input);
        }
        team.run([&](int thread) {
          const Range own = Range{0, std::ssize(slab.cells)}.part(thread, team.size());
          for (Index i = own.begin; i < own.end; ++i) {
            const Index cell = slab.cells[i];
            summers[thread].sum_cell(slab.rows[i], sets_of_gene,
                                     values_.values().subspan(cell * width_, width_));
            if (genes != nullptr) summers[thread].add_to_genes(slab.rows[i]);
            if (digest != nullptr) digests[thread] += digest_of_row(cell, slab.rows[i]);
          }
        });
      });
  values_.publish();
  if (cluster.node.is_first()) cluster.lane.merge(writable_bytes_of(values_.values()));
  values_.publish();
  if (digest != nullptr) *digest = sum_digests(std::reduce(digests.begin(), digests.end()), cluster.world);
  if (genes == nullptr) return;
  hand_over(0);
  cluster.world.combine_each(std::span(genes->n_cells), Combine::sum);
  cluster.world.combine_each(std::span(genes->counts), Combine::sum);
}

std::vector<Index> count_detections(const RowChoice& choice, const DataContext& context) {
  std::vector<Index> n_cells(std::ranges::max(choice.genes) + 1);
  RowReader(choice, context.cluster, context.team)
      .read_all(cached_slab_work(context.team), "Filtering genes", context.reporter,
                [&](const RowSlab& slab) {
                  for (const CountRow row : slab.rows) {
                    for (const std::int32_t gene : row.genes) ++n_cells[gene];
                  }
                });
  context.cluster.world.combine_each(std::span(n_cells), Combine::sum);
  return n_cells;
}

}  // namespace syncyte
