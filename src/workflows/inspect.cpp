#include "syncyte/workflows/inspect.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "memory_plan.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/cell_columns.hpp"
#include "syncyte/store/dataset.hpp"
#include "syncyte/store/records.hpp"

namespace syncyte {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array placements{Placement::replicate, Placement::shard, Placement::stream};

Json describe_columns(const Table& table) {
  constexpr std::array kinds{"boolean", "integer", "real", "text", "other"};
  Json columns = Json::array();
  for (const std::string& name : table.columns()) {
    Json& entry = columns.emplace_back(Json{{"name", name}, {"kind", "other"}});
    try {
      const Column column = table.column(name, "");
      entry["kind"] =
          column.is_categorical() ? "categorical" : kinds.at(static_cast<std::size_t>(column.kind()));
      if (column.is_categorical()) entry["categories"] = column.categories().size();
    } catch (const InputError& error) {
      entry["problem"] = error.what();
    }
  }
  return columns;
}

Json describe_matrices(const H5adReader& file) {
  Json matrices = Json::array();
  for (const MatrixName& matrix : file.matrices()) {
    matrices.push_back({{"name", matrix.label()},
                        {"layout", file.layout(matrix)},
                        {"holds_counts", holds_counts(file, matrix)}});
  }
  return matrices;
}

// Of the first node, which has the most strata if they do not divide evenly.
Json describe_memory(const InspectRequest& request, const Footprint& footprint) {
  Json rows = Json::array();
  for (const Index nodes : request.nodes) {
    const auto n_ranks = static_cast<int>(nodes * request.ranks_per_node);
    NodeRole role{std::vector<int>(request.ranks_per_node), n_ranks,
                  request.run.training.blocks_per_step.value_or(n_ranks)};
    std::iota(role.ranks.begin(), role.ranks.end(), 0);
    Json& row = rows.emplace_back(Json{{"nodes", nodes},
                                       {"ranks_per_node", request.ranks_per_node},
                                       {"program_bytes", request.ranks_per_node * program_bytes}});
    for (const Placement placement : placements) {
      row[std::string(name_of(placement)) + "_bytes"] =
          memory_need(placement, footprint, role).total() + request.ranks_per_node * program_bytes;
    }
  }
  return rows;
}

std::string list_columns(const Json& columns) {
  std::string text;
  for (const Json& column : columns) {
    text +=
        fmt::format("  {:<32} {}\n", printable(column["name"].get<std::string>()),
                    column.contains("categories") ? counted(column["categories"], "category", "categories")
                                                  : column["kind"].get<std::string>());
  }
  return text.empty() ? "  none\n" : text;
}

std::string as_text(const Json& facts) {
  const auto text_of = [](const Json& value) { return printable(value.get<std::string>()); };
  std::string text =
      fmt::format("{}: {} x {} in {}\n", text_of(facts["file"]), counted(facts["cells"], "cell"),
                  counted(facts["genes"], "gene"), text_of(facts["matrix"]));
  text += fmt::format("  {} ({} not whole), {} counts in all, {} with none\n",
                      counted(facts["nonzeros"], "nonzero"), with_commas(facts["fractional_nonzeros"]),
                      with_commas(std::llround(facts["total_counts"].get<double>())),
                      counted(facts["empty_cells"], "cell"));
  text += fmt::format("  {} in the compact store\n", format_bytes(facts["store_bytes"]));
  if (!facts["matrices"].empty()) text += "\nMatrices\n";
  for (const Json& matrix : facts["matrices"]) {
    text += fmt::format("  {:<32} {}, {}\n", text_of(matrix["name"]), text_of(matrix["layout"]),
                        matrix["holds_counts"].get<bool>() ? "whole counts" : "not whole counts");
  }
  text +=
      "\nColumns of obs\n" + list_columns(facts["obs"]) + "\nColumns of var\n" + list_columns(facts["var"]);
  text += fmt::format(
      "\nMemory for each node, to train with these options and {} a node\n  {:>5} {:>11} {:>11} {:>11}\n",
      counted(facts["memory"][0]["ranks_per_node"], "rank"), "nodes", "replicate", "shard", "stream");
  for (const Json& row : facts["memory"]) {
    text += fmt::format("  {:>5} {:>11} {:>11} {:>11}\n", row["nodes"].get<Index>(),
                        format_bytes(row["replicate_bytes"]), format_bytes(row["shard_bytes"]),
                        format_bytes(row["stream_bytes"]));
  }
  return text;
}

}  // namespace

std::string inspect(const InspectRequest& request, const Cluster& cluster, Reporter& reporter) {
  const TrainRequest& run = request.run;
  EngineKind engine = EngineKind::cpu;
  agree(cluster.world, [&] {
    check(run.model);
    check(run.training);
    if (request.nodes.empty()) refuse("--nodes is empty. Give it numbers of nodes, such as 1,4.");
    for (const Index nodes : request.nodes) require_between("--nodes", nodes, 1, 100'000);
    require_between("--ranks-per-node", request.ranks_per_node, 1, 4'096);
    engine = choose_engine(run.running.engine, run.model, !run.data.size_factor_key.empty());
  });
  ThreadTeam team(choose_threads(run.running, cluster));
  DataOptions data = run.data;
  data.allow_non_counts = true;
  const Dataset dataset(run.inputs, data,
                        {cluster, team, reporter,
                         choose_scratch(run.running, std::filesystem::temp_directory_path(), cluster)});
  const CellColumns columns = load_cell_columns(dataset, data, cluster);

  const std::unique_ptr<CountReader> counts = dataset.open_counts(team);
  Index empty_cells = 0;
  const CountTotals totals =
      read_in_rounds(*counts, 2 << 20, cluster.world, team, reporter, [&](ByteView records) {
        for_each_record(records, [&](const Record& row) {
          empty_cells += CountCode::nonzeros(row.payload) == 0 ? 1 : 0;
        });
      });
  empty_cells = cluster.world.combine(empty_cells, Combine::sum);
  const Footprint footprint(run, ParameterLayout(run.model, columns.registry.shape()), engine, team.size(),
                            {counts->survey().code, totals.coded_bytes, totals.max_cell_nonzeros},
                            dataset.n_cells(), columns.bytes());

  std::string result;
  on_first_rank(cluster.world, [&] {
    const Json facts{
        {"file", run.inputs[0]},
        {"matrix", dataset.matrix().label()},
        {"cells", dataset.n_cells()},
        {"genes", dataset.gene_names().size()},
        {"nonzeros", totals.nonzeros},
        {"total_counts", totals.total_counts},
        {"fractional_nonzeros", totals.fractional},
        {"empty_cells", empty_cells},
        {"store_bytes", footprint.coded_bytes + dataset.n_cells() * static_cast<Index>(sizeof(Index))},
        {"matrices", describe_matrices(dataset.file())},
        {"obs", describe_columns(dataset.file().obs())},
        {"var", describe_columns(dataset.file().var(dataset.matrix().raw))},
        {"memory", describe_memory(request, footprint)}};
    result = request.json ? facts.dump(2, ' ', false, Json::error_handler_t::replace) + '\n' : as_text(facts);
  });
  return result;
}

}  // namespace syncyte
