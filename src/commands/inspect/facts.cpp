#include "commands/inspect/facts.hpp"

#include <cmath>

#include "parallel/agreement.hpp"
#include "statistics/normalization.hpp"

namespace syncyte {
namespace {

void note_values(ColumnFacts& column, const ColumnValues& values) {
  for (const auto& value : values) {
    column.missing += value ? 0 : 1;
    if (!value || std::holds_alternative<std::string>(*value)) continue;
    column.least = std::min(column.least, as_number(*value).value_or(0));
    column.most = std::max(column.most, as_number(*value).value_or(0));
  }
}

void note_cells(ColumnFacts& column, const Obs& obs, Range cells) {
  if (!column.type) return;
  if (!column.type->categorical) return note_values(column, obs.read(column.name, cells));
  std::vector<std::int32_t> codes(cells.size());
  obs.read_codes(column.name, cells, codes);
  column.missing += std::ranges::count(codes, -1);
}

// One thread's share of the counts.
struct CountTally {
  CountTotals totals;
  Index not_counts = 0;
  Bytes coded;

  void add(CountRow row, const CountCode& code) {
    const Index n = std::ssize(row.counts);
    CountTotals own{.nonzeros = n, .max_cell_nonzeros = n};
    Index faults = 0;
    for (const float value : row.counts) {
      own.total_counts += std::isfinite(value) ? value : 0;
      own.fractional += value != std::rint(value) ? 1 : 0;
      faults += value > 0 && value <= max_count ? 0 : 1;
    }
    coded.resize(std::max<std::size_t>(coded.size(), CountCode::max_row_bytes(n)));
    if (faults == 0) own.coded_bytes = own.max_cell_bytes = code.encode(row, coded.data()) - coded.data();
    totals += own;
    not_counts += faults;
  }
};

void find_empty_runs(const CellMarks& is_empty, const CellSelection& cells, CountFacts& facts) {
  constexpr std::size_t most_runs = 10;
  std::vector<Range>& longest = facts.longest_empty_runs;
  for (Index cell = 0; cell < is_empty.size(); ++cell) {
    if (is_empty[cell] == 0) continue;
    Range run{cells.row(cell), cells.row(cell) + 1};
    for (; cell + 1 < is_empty.size() && is_empty[cell + 1] != 0 && cells.row(cell + 1) == run.end; ++cell)
      ++run.end;
    facts.empty_cells += run.size();
    ++facts.n_empty_runs;
    if (run.size() > 1)
      longest.insert(std::ranges::upper_bound(longest, run.size(), std::greater(), &Range::size), run);
    if (longest.size() > most_runs) longest.pop_back();
  }
}

}  // namespace

std::vector<MatrixFacts> find_matrices(const Inputs& inputs, const Communicator& ranks) {
  Bytes own;
  agree(ranks, [&] {
    const Range share = Range{0, inputs.size()}.part(ranks.rank(), ranks.size());
    for (Index i = share.begin; i < share.end; ++i) {
      const bool is_packed = inputs[i].is_packed;
      for (const MatrixName& matrix : is_packed ? std::vector{inputs[i].matrix} : inputs.file(i).matrices()) {
        std::string layout = "packed";
        try {
          if (!is_packed) layout = inputs.file(i).matrix(matrix)->layout();
        } catch (const InputError&) {
          layout = "unreadable";
        }
        append_varint(own, i);
        append_text(own, matrix.layer);
        append_value(own, matrix.raw);
        append_text(own, layout);
        append_value(own, is_packed ? inputs.packed(i)->description().totals.fractional == 0
                                    : holds_counts(inputs.file(i), matrix));
      }
    }
  });
  const Bytes all = ranks.join_all(own);
  std::vector<MatrixFacts> matrices;
  for (ByteReader in(all); !in.done();) {
    const Index input = in.varint();
    const MatrixName matrix{take_text(in), in.value<bool>()};
    const std::string layout = take_text(in);
    auto facts = std::ranges::find(matrices, matrix, &MatrixFacts::matrix);
    if (facts == matrices.end()) facts = matrices.insert(facts, {matrix, layout, Bytes(inputs.size())});
    if (facts->layout != layout) facts->layout = "mixed";
    facts->state[input] = in.value<bool>() ? 2 : 1;
  }
  return matrices;
}

std::vector<ColumnFacts> examine_obs(const Obs& obs, const Communicator& ranks) {
  std::vector<ColumnFacts> columns;
  for (const std::string& name : obs.columns()) {
    ColumnFacts& column = columns.emplace_back(ColumnFacts{.name = name});
    try {
      column.type = obs.type(name, "");
    } catch (const InputError& error) {
      column.problem = error.what();
    }
  }
  agree(ranks, [&] {
    const Range own = Range{0, obs.rows()}.part(ranks.rank(), ranks.size());
    for (const Input& input : obs.inputs().list()) {
      const Range all = obs.selection().cells_in(input.rows);
      const Range cells{std::max(all.begin, own.begin), std::min(all.end, own.end)};
      for (ColumnFacts& column : columns) {
        for (Index i = 0; i < cells.pieces(piece_rows); ++i)
          note_cells(column, obs, cells.piece(i, piece_rows));
      }
    }
  });
  for (ColumnFacts& column : columns) {
    column.missing = ranks.combine(column.missing, Combine::sum);
    column.least = ranks.combine(column.least, Combine::min);
    column.most = ranks.combine(column.most, Combine::max);
  }
  return columns;
}

std::vector<ColumnFacts> examine_var(const StoredGenes& genes) {
  std::vector<ColumnFacts> columns;
  for (const std::string& name : genes.table().columns()) {
    ColumnFacts& column = columns.emplace_back(ColumnFacts{.name = name});
    try {
      note_values(column, genes.read(name, ""));
      column.type = genes.readable_type(name);
    } catch (const InputError& error) {
      column.problem = error.what();
    }
  }
  return columns;
}

CountFacts examine_counts(const Dataset& dataset, const DataContext& context) {
  const Cluster& cluster = context.cluster;
  const Inputs& inputs = dataset.inputs();
  ThreadTeam& team = context.team;
  CountFacts facts{.code = dataset.open_counts(team)->survey().code};
  const CellMarks is_empty(cluster, dataset.n_cells(), "marks on the cells");
  is_empty.fill(cluster.node, 0);
  std::vector<CountTally> tallies(team.size());
  Index last_input = -1;
  RowReader(dataset.rows(), cluster, team)
      .read_all(cached_slab_work(team), "Reading", context.reporter, [&](const RowSlab& slab) {
        team.run([&](int thread) {
          const Range own = Range{0, std::ssize(slab.cells)}.part(thread, team.size());
          for (Index i = own.begin; i < own.end; ++i) {
            tallies[thread].add(slab.rows[i], facts.code);
            tallies[thread].totals.digest += digest_of_row(slab.cells[i], slab.rows[i]);
            if (slab.rows[i].counts.empty()) is_empty[slab.cells[i]] = 1;
          }
        });
        const Index input = inputs.input_of_row(dataset.obs().selection().row(slab.cells[0]));
        if (std::exchange(last_input, input) == input || inputs[input].is_packed) return;
        std::vector<std::vector<float>> values;
        values.reserve(slab.rows.size());
        for (const CountRow row : slab.rows) values.emplace_back(row.counts.begin(), row.counts.end());
        facts.looks_normalized = facts.looks_normalized || detect_normalization(values);
      });

  CountTotals own;
  for (const CountTally& tally : tallies) {
    own += tally.totals;
    facts.not_counts += tally.not_counts;
  }
  for (const CountTotals& part : cluster.world.gather_all(own)) facts.totals += part;
  facts.not_counts = cluster.world.combine(facts.not_counts, Combine::sum);
  facts.looks_normalized = !cluster.world.all(!facts.looks_normalized);
  unite_marks(is_empty, cluster);
  find_empty_runs(is_empty, dataset.obs().selection(), facts);
  return facts;
}

}  // namespace syncyte
