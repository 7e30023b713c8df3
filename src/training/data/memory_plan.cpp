#include "training/data/memory_plan.hpp"

#include <cmath>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "network/workspace.hpp"
#include "parallel/agreement.hpp"
#include "store/packed_file.hpp"

namespace syncyte {
namespace {

constexpr Index float_bytes = sizeof(float);
constexpr Index offset_bytes = sizeof(Index);
constexpr Index min_output_bytes = 1 << 19;

Index scaled(Index bytes, double factor) {
  return std::llround(static_cast<double>(bytes) * factor);
}

Index workspace_bytes(EngineKind engine, const NetworkPlan& plan, Index block_cells, Index max_cell_nonzeros,
                      int threads) {
  const Workspace need = plan_workspace(plan, block_cells);
  const Index hidden = block_cells * need.hidden * float_bytes;
  const Index classes = block_cells * need.classes * float_bytes;
  if (engine == EngineKind::torch) {
    // Autograd keeps some thirty such arrays, and LibTorch itself is large.
    const Index block_by_genes = block_cells * round_up(plan.data.n_genes, panel_width) * float_bytes;
    return 32 * block_by_genes + 3 * plan.n_weights * float_bytes + hidden + 10 * classes + (100 << 20);
  }
  const Index nonzeros = max_cell_nonzeros + std::min(threads * max_cell_nonzeros, plan.data.n_genes);
  const Index of_block =
      block_cells * (need.genes + need.per_nonzero * nonzeros) * float_bytes + hidden + classes;
  // Each further block has its own gradient.
  return of_block + (blocks_at_once(threads) - 1) * (of_block + plan.n_weights * float_bytes) +
         threads * (need.per_thread * float_bytes + hidden / 3 + (1 << 19));
}

// As many nodes as this one's ranks would need to hold the counts in shards; 0 if no number would do.
Index nodes_for_shards(const Footprint& footprint, int ranks_on_node, Index budget) {
  for (int nodes = 2; nodes <= 1024; ++nodes) {
    NodeRole role{std::vector<int>(ranks_on_node), nodes * ranks_on_node, Index{nodes} * ranks_on_node};
    if (memory_need(Placement::shard, footprint, role).total() <= budget) return nodes;
  }
  return 0;
}

[[noreturn]] void refuse_memory(const TrainRequest& request, const Footprint& footprint, const NodeRole& node,
                                Placement placement, Index budget, bool is_by_ulimit) {
  const MemoryNeed need = memory_need(placement, footprint, node);
  const bool is_capped = request.running.max_memory == budget;
  std::string ways = is_capped ? "Raise --max-memory" : "Give the job more memory";
  std::string_view limit = is_capped ? "--max-memory allows" : "the memory available is";
  if (is_by_ulimit) {
    ways = "Raise ulimit -v and ulimit -d";
    limit = "ulimit leaves it";
  }
  const auto ranks = static_cast<int>(node.ranks.size());
  if (placement != Placement::stream && memory_need(Placement::stream, footprint, node).total() <= budget)
    ways += ", give --placement stream";
  if (const Index nodes = nodes_for_shards(footprint, ranks, budget); nodes > 0) {
    ways += fmt::format(", give --placement shard on {} nodes", nodes);
  }
  if (ranks > 1) ways += ", run fewer ranks on a node";
  refuse(
      "The run needs {} on {} with placement {} ({} for the model, {} for the cells), and {} {}. {}, or use "
      "fewer genes "
      "or a smaller --batch-size.",
      format_bytes(need.total()), host_name(), name_of(placement), format_bytes(need.model),
      format_bytes(need.rows + need.cells), limit, format_bytes(budget), ways);
}

}  // namespace

Footprint::Footprint(const TrainRequest& request, const NetworkPlan& plan, EngineKind engine, int threads,
                     const CountSurvey& survey, Index cells, Index columns_bytes)
    : n_cells(cells),
      coded_bytes(survey.coded_bytes + 2 * cells),  // each row follows its length
      column_bytes(columns_bytes),
      weight_bytes(plan.n_weights * float_bytes),
      rank_bytes(workspace_bytes(engine, plan, std::min(cells, request.training.batch_size),
                                 survey.max_cell_nonzeros, threads)),
      run_cells(8 * std::max<Index>(128, request.training.batch_size)),
      // Adam's two moments, and a copy of all three to go back to; and the best weights.
      weight_copies(5 + (request.training.early_stopping ? 1 : 0)),
      train_share(request.training.train_size.value_or(0.9)) {}

Index pages_to_cache(Index run_cells, Index own_strata, Index cells_per_page, double share_with_counts) {
  return (own_strata + 1) * (divide_up(scaled(run_cells, 1 / share_with_counts), cells_per_page) + 2);
}

MemoryNeed memory_need(Placement placement, const Footprint& footprint, const NodeRole& node) {
  const Index ranks = std::ssize(node.ranks);
  const Index cells_per_page = PackedDescription().cells_per_page;
  double share = 0;
  Index pages = 0;
  for (const int rank : node.ranks) {
    const Index strata = Range{0, node.blocks_per_step}.part(rank, node.n_ranks).size();
    share += (1 - footprint.train_share) / node.n_ranks +
             footprint.train_share * static_cast<double>(strata) / static_cast<double>(node.blocks_per_step);
    pages += std::min(divide_up(footprint.n_cells, cells_per_page),
                      pages_to_cache(footprint.run_cells, strata, cells_per_page, 1));
  }

  MemoryNeed need;
  const Index weights_and_gradients = (1 + ranks) * footprint.weight_bytes;
  need.model = weights_and_gradients + footprint.weight_copies * footprint.weight_bytes +
               ranks * (footprint.rank_bytes + min_output_bytes);
  need.loading = footprint.n_cells * (offset_bytes + 1) + ranks * min_buffer_bytes;
  need.cells = footprint.column_bytes;
  if (placement == Placement::stream) {
    // A cached page has room for the largest, and a block's rows are copied out of the cache.
    need.rows = scaled(
        (pages + 4 * ranks) * cells_per_page * divide_up(footprint.coded_bytes, footprint.n_cells), 1.3);
    need.cells += 2 * offset_bytes * footprint.n_cells / cells_per_page;
  } else {
    // The margin is for the error of an estimate from a sample.
    need.rows = scaled(footprint.coded_bytes, 1.04 * (placement == Placement::shard ? share : 1));
    need.cells += offset_bytes * footprint.n_cells;
  }

  return need;
}

MemoryPlan plan_memory(const TrainRequest& request, const Footprint& footprint, Index blocks_per_step,
                       const Cluster& cluster) {
  const NodeRole node{cluster.ranks_of_node[cluster.node_index], cluster.world.size(), blocks_per_step};
  const Index budget = memory_budget(request.running, cluster, footprint.column_bytes, footprint.rank_bytes);
  const std::optional<Index> mappable =
      mappable_budget(cluster, footprint.column_bytes, footprint.rank_bytes);
  const bool is_by_ulimit = mappable && *mappable <= budget;

  std::vector<Placement> candidates{request.running.placement};
  if (candidates[0] == Placement::automatic)
    candidates = {Placement::replicate, Placement::shard, Placement::stream};
  MemoryPlan plan{.budget = budget};
  for (const Placement placement : candidates) {
    plan.placement = placement;
    plan.need = memory_need(placement, footprint, node);
    if (cluster.world.all(plan.need.total() <= budget)) break;
  }

  agree(cluster.world, [&] {
    if (plan.need.total() <= budget) return;
    const bool streaming_is_no_help = memory_need(candidates[0], footprint, node).total() < plan.need.total();
    refuse_memory(request, footprint, node, streaming_is_no_help ? candidates[0] : plan.placement, budget,
                  is_by_ulimit);
  });

  const MemoryNeed& need = plan.need;
  const Index ranks = cluster.node.size();
  // Half of what is spare may go to buffers, and the other half to counts that the sample underestimated.
  const Index spare = budget - need.total();
  plan.max_row_bytes = need.rows + spare / 2;
  plan.reading_bytes = min_buffer_bytes + (std::max<Index>(0, need.model - need.loading) + spare) / 2 / ranks;
  plan.output_bytes = min_output_bytes + spare / 2 / ranks;
  return plan;
}

}  // namespace syncyte
