#include "commands/inspect/inspect.hpp"

#include <numeric>

#include "commands/inspect/facts.hpp"
#include "dataset/cell_columns.hpp"
#include "job/watching.hpp"
#include "network/description.hpp"
#include "parallel/agreement.hpp"
#include "training/data/memory_plan.hpp"

namespace syncyte {
namespace {

// Of the first node, which has the most strata if they do not divide evenly.
std::vector<MemoryFacts> foresee_memory(const InspectRequest& request, const Footprint& footprint) {
  std::vector<MemoryFacts> rows;
  for (const Index nodes : request.nodes) {
    const auto n_ranks = static_cast<int>(nodes * request.ranks_per_node);
    NodeRole role{std::vector<int>(request.ranks_per_node), n_ranks,
                  request.run.training.blocks_per_step.value_or(n_ranks)};
    std::iota(role.ranks.begin(), role.ranks.end(), 0);
    MemoryFacts& row = rows.emplace_back(MemoryFacts{nodes, request.ranks_per_node});
    std::ranges::transform(std::array{Placement::replicate, Placement::shard, Placement::stream},
                           row.bytes.begin(), [&](Placement placement) {
                             return memory_need(placement, footprint, role).total() +
                                    request.ranks_per_node * program_bytes;
                           });
  }
  return rows;
}

std::string describe_inputs(const InspectRequest& request, const DataOptions& data, EngineKind engine,
                            const DataContext& context) {
  const TrainRequest& run = request.run;
  const Cluster& cluster = context.cluster;
  const Dataset dataset(run.inputs, data, context);
  CellColumns columns = load_cell_columns(dataset, data, cluster);
  columns.load_proteins(dataset, run.model.totalvi.override_missing_proteins, cluster);

  Facts facts{request, dataset, find_matrices(dataset.inputs(), cluster.world),
              examine_obs(dataset.obs(), cluster.world)};
  if (dataset.inputs()[0].has_matrix && !dataset.gene_names().empty()) {
    facts.counts = examine_counts(dataset, context);
    dataset.warn_of_mixed_values(context.reporter);
    const CountTotals& totals = facts.counts.totals;
    facts.identity = dataset.identify(totals.digest + columns.proteins.digest()).text();
    const Footprint footprint(run, ParameterLayout(run.model, columns.registry.shape()), engine,
                              context.team.size(),
                              {facts.counts.code, totals.coded_bytes, totals.max_cell_nonzeros},
                              dataset.n_cells(), columns.bytes());
    facts.store_bytes = footprint.coded_bytes + dataset.n_cells() * static_cast<Index>(sizeof(Index));
    if (facts.counts.not_counts == 0) facts.memory = foresee_memory(request, footprint);
  }

  std::string result;
  on_first_rank(cluster.world, [&] {
    facts.var = examine_var(dataset.inputs().stored_genes(0));
    propose_command(facts);
    result = request.json ? facts_as_json(facts) : facts_as_text(facts);
  });
  return result;
}

}  // namespace

std::string inspect(const InspectRequest& request, const Cluster& cluster, Reporter& reporter) {
  const TrainRequest& run = request.run;
  EngineKind engine = EngineKind::cpu;
  agree(cluster.world, [&] {
    check(run);
    if (request.nodes.empty()) refuse("--nodes is empty. Give it numbers of nodes, such as 1,4.");
    for (const Index nodes : request.nodes) require_between("--nodes", nodes, 1, 100'000);
    require_between("--ranks-per-node", request.ranks_per_node, 1, 4'096);
    engine = choose_engine(run.running.engine, run.model, !run.data.size_factor_key.empty());
  });
  ThreadTeam team(choose_threads(run.running, cluster));
  DataOptions data = run.data;
  data.takes_proteins = description_of(run.model).takes_proteins;
  data.only_describes = true;
  const DataContext context{cluster, team, reporter,
                            choose_scratch(run.running, std::filesystem::temp_directory_path(), cluster),
                            run.running.max_memory};
  std::string result;
  while_reading(*context.watch, cluster.world,
                [&] { result = describe_inputs(request, data, engine, context); });
  finish_reading(*context.watch, cluster.world);
  return result;
}

}  // namespace syncyte
