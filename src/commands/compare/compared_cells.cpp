#include "commands/compare/compared_cells.hpp"

#include "atlas/columns/annotations.hpp"
#include "atlas/columns/cell_matching.hpp"
#include "commands/cluster/embedding.hpp"
#include "core/permutation.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "dataset/cell_columns.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

constexpr Index least_compared_cells = 20;

// For each cell of the first run, its row in another, or -1.
SharedArray<Index> rows_in(const std::string& run, const Dataset& first, const DataContext& context) {
  SharedArray<Index> rows(context.cluster, first.n_cells(), "the cells' rows in a run");
  std::unique_ptr<Table> table;
  agree(context.cluster.world, [&] {
    table = std::make_unique<Table>(first.inputs().opener().open_table(table_at(run), context.reporter));
  });
  if (!match_cells(*table, table->columns(), first.obs(), rows, context)) rows.fill(context.cluster.node, -1);
  return rows;
}

ComparedEmbedding read_embedding(const std::string& run, const std::string& wanted, const FileOpener& opener,
                                 Index n_cells, const RowOfCell& row_of) {
  const std::unique_ptr<DataFile> file = opener.open(table_at(run));
  // Runs and other tools' files may be given together.
  const bool is_run = table_at(run) != run && !file->cell_array(wanted);
  const std::string key = choose_embedding(*file, is_run ? "" : wanted);
  const CellArray array = file->cell_array(key).value();
  require_between(fmt::format("The number of dimensions of {} in {}", in_quotes(key), file->name()),
                  array.width, 1, most_dimensions);
  ComparedEmbedding embedding{run, array.width, std::vector<float>(n_cells * array.width)};
  read_cells(array, row_of, {0, n_cells}, embedding.values);
  if (!are_coordinates(embedding.values))
    refuse("{}: obsm[{}] has values that are huge or not a number. Leave out those cells with --cells.",
           file->name(), in_quotes(key));
  return embedding;
}

std::vector<std::int32_t> codes_at(std::span<const Index> cells, const CellGroups& groups) {
  std::vector<std::int32_t> codes;
  codes.reserve(cells.size());
  for (const Index cell : cells) codes.push_back(groups.codes[cell]);
  return codes;
}

}  // namespace

std::vector<std::string> expand_sweeps(std::span<const std::string> given) {
  std::vector<std::string> runs;
  for (const std::string& name : given) {
    std::error_code unseen;
    const std::filesystem::path folder = name;
    if (!std::filesystem::exists(folder / "runs.csv", unseen)) {
      if (std::filesystem::exists(folder / "checkpoint.h5", unseen) && table_at(name) == name)
        refuse("{} holds an unfinished run. Finish it first, with --resume.", printable(name));
      runs.push_back(name);
      continue;
    }
    std::set<std::string> inner;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (std::filesystem::exists(entry.path() / "model.h5", unseen)) inner.insert(entry.path());
    }
    if (inner.empty()) refuse("{} has no finished run. Finish them first, with --resume.", printable(name));
    runs.insert(runs.end(), inner.begin(), inner.end());
  }
  return runs;
}

ComparedCells sample_shared_cells(const CompareRequest& request, std::span<const std::string> runs,
                                  const Dataset& first, const DataContext& context) {
  const Cluster& cluster = context.cluster;
  const DataOptions& data = request.data;
  const CellGroups batches =
      load_groups(first.obs(), data.batch_key, "--batch-key", Missing::allowed, cluster);
  const CellMarks chosen =
      data.cells.empty() ? CellMarks() : mark_cells(first.obs(), data.cells, "--cells", context);
  std::vector<SharedArray<Index>> others;
  for (const std::string& run : runs.subspan(1)) others.push_back(rows_in(run, first, context));

  ComparedCells cells;
  const Permutation order(first.n_cells(), derive_key(request.seed, Purpose::subsample));
  for (Index i = 0; i < order.size(); ++i) {
    const Index cell = order(i);
    if (batches.codes[cell] < 0 || (chosen.size() > 0 && chosen[cell] == 0) ||
        std::ranges::any_of(others, [cell](const auto& rows) { return rows[cell] < 0; }))
      continue;
    if (++cells.n_shared <= request.sample) cells.rows.push_back(cell);
  }
  std::ranges::sort(cells.rows);
  cells.batches = codes_at(cells.rows, batches);
  if (!data.labels_key.empty())
    cells.labels = codes_at(
        cells.rows, load_groups(first.obs(), data.labels_key, "--labels-key", Missing::allowed, cluster));
  agree(cluster.world, [&] {
    if (cells.n_shared < least_compared_cells)
      refuse(
          "The runs share {} with a batch, and the scores need {}. Give runs on the same cells: the parts of "
          "--split-by have none in common.",
          counted(cells.n_shared, "cell"), least_compared_cells);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      cells.embeddings.push_back(read_embedding(
          runs[i], request.use_rep, first.inputs().opener(), std::ssize(cells.rows),
          [&](Index cell) { return i == 0 ? cells.rows[cell] : others[i - 1][cells.rows[cell]]; }));
    }
  });
  return cells;
}

}  // namespace syncyte
