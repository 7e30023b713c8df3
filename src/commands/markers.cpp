#include "commands/markers.hpp"

#include <fmt/compile.h>

#include <numeric>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "inference/expression/comparisons.hpp"
#include "inference/model_job.hpp"
#include "job/shared_output.hpp"
#include "statistics/markers/marker_tests.hpp"
#include "statistics/markers/rank_sums.hpp"

namespace syncyte {
namespace {

RankDesign design_of(const ComparisonPlan& plan, const MarkerOptions& test) {
  RankDesign design{[&plan](Index cell) { return plan.stratum_of(cell); },
                    std::vector<RankedStratum>(plan.n_strata()), plan.n_parts(), test.target_sum,
                    test.tie_correct && !plan.is_against_rest()};
  Bytes is_part_used(plan.n_parts());
  for (const Comparison& comparison : plan.comparisons()) {
    design.strata[comparison.stratum].is_needed = true;
    is_part_used[plan.part_of(comparison.stratum)] = 1;
  }
  for (Index i = 0; RankedStratum& stratum : design.strata) {
    stratum.part = plan.part_of(i);
    stratum.is_baseline = plan.is_against_rest() || plan.is_reference(i);
    stratum.is_needed = stratum.is_needed || (stratum.is_baseline && is_part_used[stratum.part] != 0);
    ++i;
  }
  return design;
}

// A gene's score, on its way to the thread that writes its comparison.
struct PlacedScore {
  std::int32_t comparison;  // among the rank's in this round
  std::int32_t gene;
  GeneScore score;
};

// Scores one block's genes.
class BlockScorer {
 public:
  BlockScorer(const BlockSums& sums, const ComparisonPlan& plan, const MarkerOptions& test)
      : sums_(sums), plan_(plan), test_(test) {}

  template <class Take>
  void score(const Comparison& comparison, const Take& take) {
    const Index part = plan_.part_of(comparison.stratum);
    if (std::exchange(part_, part) != part) sum_baseline();
    for (Index gene = sums_.genes().begin; gene < sums_.genes().end; ++gene)
      take(gene, score_gene(comparison.stratum, gene));
  }

 private:
  void sum_baseline() {
    baseline_.assign(sums_.genes().size(), {});
    for (Index stratum = plan_.strata_of(part_).begin; stratum < plan_.strata_of(part_).end; ++stratum) {
      if (!plan_.is_against_rest() && !plan_.is_reference(stratum)) continue;
      for (Index gene = sums_.genes().begin; SideSums& all : baseline_) add(all, side_of(stratum, gene++), 1);
    }
  }

  SideSums side_of(Index stratum, Index gene) const {
    const StratumSums& sums = sums_.of(stratum, gene);
    return {static_cast<double>(plan_.size(stratum)), sums.n, sums.sum, sums.squares};
  }

  static void add(SideSums& to, const SideSums& more, double sign) {
    for (double SideSums::* sum :
         {&SideSums::n_cells, &SideSums::n_nonzero, &SideSums::sum, &SideSums::squares})
      to.*sum += sign * more.*sum;
  }

  GeneScore score_gene(Index stratum, Index gene) const {
    const SideSums group = side_of(stratum, gene);
    SideSums others = baseline_[gene - sums_.genes().begin];
    // A nonzero beats every zero, and a zero ties with it.
    double wins = static_cast<double>(sums_.of(stratum, gene).twice_rank) / 2 +
                  (others.n_cells - others.n_nonzero) * (group.n_cells + group.n_nonzero) / 2;
    if (plan_.is_against_rest()) {
      wins -= group.n_cells * group.n_cells / 2;
      add(others, group, -1);
    }
    if (test_.method == MarkerMethod::t_test) return welch_test(group, others, wins);
    if (!test_.tie_correct) return wilcoxon_test(group, others, wins, 0);
    const double zeros = group.n_cells - group.n_nonzero + others.n_cells - others.n_nonzero;
    return wilcoxon_test(group, others, wins,
                         zeros * (zeros * zeros - 1) + sums_.baseline_ties(part_, gene) +
                             (plan_.is_against_rest() ? 0 : sums_.added_ties(stratum, gene)));
  }

  const BlockSums& sums_;
  const ComparisonPlan& plan_;
  const MarkerOptions& test_;
  Index part_ = -1;
  std::vector<SideSums> baseline_;
};

// From the highest score down. `names` are as CSV has them.
std::string marker_rows(const Comparison& comparison, std::span<const GeneScore> scores,
                        std::span<const std::string> names, Index most_genes) {
  std::vector<double> p_values;
  std::vector<std::pair<float, std::int32_t>> order;
  for (const GeneScore& gene : scores) {
    p_values.push_back(gene.p_value);
    order.emplace_back(-gene.score, order.size());
  }
  const std::vector<double> adjusted = adjust_p_values(p_values);
  std::ranges::sort(order);
  order.resize(std::min(most_genes, std::ssize(order)));
  const std::string group = csv_field(comparison.group);
  const std::string within = comparison.within ? ',' + csv_field(*comparison.within) : "";
  fmt::memory_buffer csv;
  for (const auto& [key, i] : order) {
    const GeneScore& gene = scores[i];
    fmt::format_to(fmt::appender(csv), FMT_COMPILE("{},{},{},{},{},{},{},{},{}{}\n"), group, names[i],
                   gene.score, gene.log_fold_change, gene.p_value, adjusted[i], gene.share_in_group,
                   gene.share_in_reference, gene.auc, within);
  }
  return fmt::to_string(csv);
}

// Collective over the world. Each thread of each rank writes one comparison in a round.
void write_marker_table(const MarkerOptions& test, const ComparisonPlan& plan, const RankSums& sums,
                        const FileJob& job) {
  const Communicator& world = job.context.cluster.world;
  ThreadTeam& team = job.context.team;
  const GeneChoice& genes = job.dataset.genes();
  std::vector<std::string> names(genes.names.size());
  std::ranges::transform(genes.names, names.begin(), csv_field);
  const Index n_threads = std::ssize(sums.of_thread);
  std::vector<std::vector<BlockScorer>> scorers(team.size());
  for (Index thread = 0; thread < n_threads; ++thread) {
    for (const BlockSums& block : sums.of_thread[thread]) scorers[thread].emplace_back(block, plan, test);
  }
  TextOutput out(
      job.out.pending(),
      fmt::format("group,names,scores,logfoldchanges,pvals,pvals_adj,pct_nz_group,pct_nz_reference,auc{}\n",
                  test.within.empty() ? "" : ",within"),
      world);
  const Range all{0, std::ssize(plan.comparisons())};
  std::vector<GeneScore> scores(n_threads * names.size());
  std::vector<Bytes> outgoing(team.size() * Index{world.size()});
  Bytes incoming;
  for (Index round = 0; round < all.pieces(world.size() * n_threads); ++round) {
    const Range of_round = all.piece(round, world.size() * n_threads);
    agree(world, [&] {
      team.run([&](int thread) {
        for (int rank = 0; rank < world.size(); ++rank) {
          Bytes bytes = std::move(outgoing[thread * world.size() + rank]);
          bytes.clear();
          const Range theirs = of_round.part(rank, world.size());
          for (std::int32_t i = 0; i < theirs.size(); ++i) {
            for (BlockScorer& scorer : scorers[thread]) {
              scorer.score(plan.comparisons()[theirs.begin + i], [&](Index gene, const GeneScore& score) {
                if (genes.places[gene] >= 0) append_value(bytes, PlacedScore{i, genes.places[gene], score});
              });
            }
          }
          outgoing[thread * world.size() + rank] = std::move(bytes);
        }
      });
    });
    for (Index thread = 0; thread < n_threads; ++thread) {
      const auto of_thread = std::span(outgoing).subspan(thread * world.size(), world.size());
      world.exchange(std::vector<ByteView>(of_thread.begin(), of_thread.end()), incoming);
      for (ByteReader in(incoming); !in.done();) {
        const auto placed = in.value<PlacedScore>();
        scores[placed.comparison * names.size() + placed.gene] = placed.score;
      }
    }
    const Range own = of_round.part(world.rank(), world.size());
    out.append_in_turn(own.size(), team, [&](Index i) {
      return marker_rows(plan.comparisons()[own.begin + i],
                         std::span(scores).subspan(i * names.size(), names.size()), names,
                         test.n_genes.value_or(std::ssize(names)));
    });
  }
}

Identities write_markers(const MarkersRequest& request, const FileJob& job, std::string& summary) {
  const auto& [dataset, context, out] = job;
  const Communicator& world = context.cluster.world;
  const MarkerOptions& test = request.test;
  const ComparisonPlan plan(dataset.obs(),
                            {test.groupby, test.within, test.groups,
                             test.reference == "rest" ? "" : test.reference, 2, "--groups", "--reference"},
                            context);
  const RankDesign design = design_of(plan, test);
  // A cell is normalised by all its genes, whichever are tested.
  std::vector<std::int32_t> every_gene(dataset.genes().places.size());
  std::iota(every_gene.begin(), every_gene.end(), 0);
  const auto n_threads = static_cast<int>(world.combine<Index>(context.team.size(), Combine::min));
  const Index need = divide_up(std::ssize(every_gene), world.size()) * BlockSums::bytes_per_gene(design);
  const Index budget = table_budget(request.running, context.cluster);
  agree(world, [&] {
    if (need > budget)
      refuse(
          "Comparing {} needs {} on each rank, and it has {}. Name fewer at a time with --groups, or give "
          "the job more memory.",
          counted(plan.n_strata(), "group"), format_bytes(need), format_bytes(budget));
    const double share =
        static_cast<double>(dataset.n_cells()) / static_cast<double>(dataset.inputs().n_rows());
    // A dense matrix has far more entries than nonzeros.
    const Index nonzeros = std::min(static_cast<Index>(share * static_cast<double>(dataset.inputs().work())),
                                    1000 * dataset.n_cells());
    require_room(context.scratch, 2 * nonzeros / context.cluster.n_nodes(), "--scratch");
  });
  const RankSums sums =
      sum_ranks({dataset.inputs(), dataset.obs().selection(), every_gene}, design, n_threads,
                std::clamp<Index>(budget / 4 / n_threads, 1 << 20, 32 << 20), context);
  write_marker_table(test, plan, sums, job);
  summary = fmt::format("{} of {}", counted(std::ssize(plan.comparisons()), "comparison"),
                        counted(std::ssize(dataset.gene_names()), "gene"));
  return {dataset.identify(sums.digest).text()};
}

}  // namespace

void check(const MarkerOptions& test) {
  if (test.groupby.empty())
    refuse("--groupby is missing. Give the column of obs that has each cell's group.");
  require_between("--target-sum", test.target_sum, 1e-3, 1e12);
  require_between("--n-genes", test.n_genes.value_or(1), 1, max_genes);
  if (test.tie_correct && test.method != MarkerMethod::wilcoxon)
    refuse("--tie-correct is for Wilcoxon's test. Leave it out, or --method.");
}

void find_markers(const MarkersRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  agree(cluster.world, [&] { check(request.test); });
  DataOptions data = request.data;
  data.groupby = request.test.groupby;
  data.within = request.test.within;
  std::string summary;
  run_file_command({request.inputs, data, request.running, request.out, OutputKind::csv}, cluster, reporter,
                   [&](const FileJob& job) { return write_markers(request, job, summary); });
  reporter.say(fmt::format("Wrote {} to {} in {}.", summary, printable(request.out),
                           format_duration(watch.seconds())));
}

}  // namespace syncyte
