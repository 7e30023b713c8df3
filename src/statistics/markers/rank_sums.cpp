#include "statistics/markers/rank_sums.hpp"

#include "core/progress_meter.hpp"
#include "parallel/agreement.hpp"
#include "store/data_identity.hpp"

namespace syncyte {
namespace {

// Of one gene in the baseline of one part, as the sweep reaches a value.
struct BaselineCounts {
  std::uint32_t lower = 0;
  std::uint32_t equal = 0;
};

// Brings each block's runs to the rank that has it. Block b is lane b / ranks of rank b % ranks, and a thread
// takes every n_threads-th lane.
class RunRouter {
 public:
  RunRouter(Index n_genes, const RankDesign& design, int n_threads, Index buffer_bytes,
            const DataContext& context)
      : design_(design),
        context_(context),
        world_(context.cluster.world),
        genes_{0, n_genes},
        n_threads_(n_threads),
        n_lanes_(n_threads * divide_up(n_genes, most_block_genes * n_threads * world_.size())),
        makers_(n_threads),
        outgoing_(n_lanes_ * world_.size()),
        incoming_(n_lanes_),
        digests_(context.team.size()) {
    agree(world_, [&] {
      sorters_.reserve(n_lanes_);
      for (Index lane = 0; lane < n_lanes_; ++lane)
        sorters_.emplace_back(context.scratch, buffer_bytes * n_threads / n_lanes_);
    });
  }

  void take(const RowSlab& slab) {
    ThreadTeam& team = context_.team;
    size_factors_.resize(slab.cells.size());
    team.run([&](int thread) {
      const Range own = Range{0, std::ssize(slab.cells)}.part(thread, team.size());
      std::uint64_t digest = 0;
      for (Index i = own.begin; i < own.end; ++i) {
        size_factors_[i] =
            static_cast<float>(total_of(slab.rows[i])) / static_cast<float>(design_.target_sum);
        digest += digest_of_row(slab.cells[i], slab.rows[i]);
      }
      digests_[thread] += digest;
    });
    for_each_lane([&](int thread, Index lane) {
      for (int rank = 0; rank < world_.size(); ++rank) {
        Bytes out = std::move(outgoing_[lane * world_.size() + rank]);
        for (std::size_t i = 0; i < slab.cells.size(); ++i) {
          const auto stratum = static_cast<std::int32_t>(design_.stratum_of(slab.cells[i]));
          if (design_.strata[stratum].is_needed)
            makers_[thread].add(slab.rows[i], block(lane, rank), size_factors_[i], stratum, out);
        }
        outgoing_[lane * world_.size() + rank] = std::move(out);
      }
    });
  }

  // Collective.
  void deliver() {
    for (Index lane = 0; lane < n_lanes_; ++lane) {
      const auto of_lane = std::span(outgoing_).subspan(lane * world_.size(), world_.size());
      if (world_.size() == 1) {
        incoming_[lane].swap(of_lane[0]);
      } else {
        world_.exchange(std::vector<ByteView>(of_lane.begin(), of_lane.end()), incoming_[lane]);
      }
      for (Bytes& sent : of_lane) sent.clear();
    }
    agree(world_,
          [&] { for_each_lane([&](int /*thread*/, Index lane) { sorters_[lane].add(incoming_[lane]); }); });
  }

  // Collective.
  RankSums finish() {
    RankSums sums{std::vector<std::vector<BlockSums>>(n_threads_),
                  sum_digests(std::reduce(digests_.begin(), digests_.end()), world_)};
    agree(world_, [&] {
      for_each_lane([&](int thread, Index lane) {
        sums.of_thread[thread].emplace_back(block(lane, world_.rank()), design_, sorters_[lane]);
      });
    });
    return sums;
  }

 private:
  Range block(Index lane, int rank) const {
    return genes_.part(lane * world_.size() + rank, n_lanes_ * world_.size());
  }

  template <class Visit>
  void for_each_lane(const Visit& visit) {
    context_.team.run([&](int thread) {
      for (Index lane = thread; thread < n_threads_ && lane < n_lanes_; lane += n_threads_)
        visit(thread, lane);
    });
  }

  const RankDesign& design_;
  const DataContext& context_;
  const Communicator& world_;
  Range genes_;
  int n_threads_;
  Index n_lanes_;
  std::vector<RunMaker> makers_;
  std::vector<Bytes> outgoing_;  // by block
  std::vector<Bytes> incoming_;  // by lane
  std::vector<RunSorter> sorters_;
  std::vector<float> size_factors_;
  std::vector<std::uint64_t> digests_;
};

}  // namespace

Index BlockSums::bytes_per_gene(const RankDesign& design) {
  return std::ssize(design.strata) * Index{sizeof(StratumSums) + sizeof(JointTies)} +
         design.n_parts * Index{sizeof(BaselineCounts) + sizeof(double) + sizeof(Index)};
}

BlockSums::BlockSums(Range genes, const RankDesign& design, RunSorter& runs)
    : genes_(genes),
      sums_(design.strata.size() * genes.size()),
      baseline_ties_(design.n_parts * genes.size()),
      joint_ties_(design.counts_ties_with_baseline ? sums_.size() : 0) {
  std::vector<BaselineCounts> counts(baseline_ties_.size());
  std::vector<BaselineCounts*> touched(counts.size() + 1);
  std::size_t n_touched = 0;
  const auto count_baseline = [&](const RunHead& run) {
    const RankedStratum& stratum = design.strata[run.stratum];
    if (!stratum.is_baseline) return;
    BaselineCounts* const of_part = &counts[stratum.part * genes.size()];
    std::size_t n = n_touched;
    for (const std::uint16_t gene : run.genes()) {
      touched[n] = of_part + gene;
      n += of_part[gene].equal++ == 0 ? 1 : 0;
    }
    n_touched = n;
  };
  const auto add_to_stratum = [&](const RunHead& run) {
    const RankedStratum& stratum = design.strata[run.stratum];
    const BaselineCounts* const of_part = &counts[stratum.part * genes.size()];
    StratumSums* const sums = &sums_[run.stratum * genes.size()];
    const double value = run.value;
    for (const std::uint16_t gene : run.genes()) {
      sums[gene].twice_rank += 2 * std::uint64_t{of_part[gene].lower} + of_part[gene].equal;
      sums[gene].n += 1;
      sums[gene].sum += value;
      sums[gene].squares += value * value;
    }
    if (joint_ties_.empty() || stratum.is_baseline) return;
    for (const std::uint16_t gene : run.genes()) {
      JointTies& ties = joint_ties_[run.stratum * genes.size() + gene];
      if (std::exchange(ties.value, run.value) != run.value) ties.n_equal = of_part[gene].equal;
      const double t = ties.n_equal++;
      ties.added += 3 * t * (t + 1);
    }
  };
  runs.sweep_twice(count_baseline, add_to_stratum, [&] {
    for (BaselineCounts* const gene : std::span(touched).first(std::exchange(n_touched, 0))) {
      const double t = gene->equal;
      baseline_ties_[gene - counts.data()] += t * (t * t - 1);
      gene->lower += std::exchange(gene->equal, 0);
    }
  });
}

RankSums sum_ranks(const RowChoice& choice, const RankDesign& design, int n_threads, Index buffer_bytes,
                   const DataContext& context) {
  const Communicator& world = context.cluster.world;
  RunRouter router(std::ranges::max(choice.genes) + 1, design, n_threads, buffer_bytes, context);
  {
    RowReader reader(choice, context.cluster, context.team);
    const Index rounds = divide_up(reader.work(), (Index{n_threads} << 18) * world.size());
    const ProgressMeter meter("Sorting", reader.n_cells(), context.reporter);
    choice.inputs.tally() = {};
    for (Index round = 0; round < rounds; ++round) {
      const Index slab =
          reader.prefers_turns() ? round * world.size() + world.rank() : world.rank() * rounds + round;
      agree(world, [&] {
        reader.read_dealt(Range{0, reader.work()}.part(slab, rounds * world.size()),
                          [&](const RowSlab& found) { router.take(found); });
      });
      router.deliver();
      meter.show(round + 1, rounds);
    }
  }
  return router.finish();
}

}  // namespace syncyte
