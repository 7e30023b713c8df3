#include "io/formats/protein_counts.hpp"

#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "io/bytes/digest.hpp"

namespace syncyte {
namespace {

constexpr Index matched_piece_rows = 1 << 12;

constexpr auto as_count = []<class T>(const T& value) -> float {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<float>(value);
  } else {
    return NAN;
  }
};

// Calls visit(row, a digest of its name) for each row in turn.
void for_each_name(const Table& table, const std::function<void(Index, std::uint64_t)>& visit) {
  const Range all{0, table.rows()};
  for (Index i = 0, row = 0; i < all.pieces(matched_piece_rows); ++i) {
    for (const std::string& name : table.read_index(all.piece(i, matched_piece_rows))) {
      Digest digest;
      for (const char letter : name) digest.add(static_cast<std::uint8_t>(letter));
      visit(row++, digest.value());
    }
  }
}

bool have_same_names(const Table& a, const Table& b) {
  const Range all{0, a.rows()};
  bool are_same = a.rows() == b.rows();
  for (Index i = 0; are_same && i < all.pieces(matched_piece_rows); ++i)
    are_same =
        a.read_index(all.piece(i, matched_piece_rows)) == b.read_index(all.piece(i, matched_piece_rows));
  return are_same;
}

class MatchedMatrix final : public SortedMatrix {
 public:
  MatchedMatrix(std::unique_ptr<CellMatrix> stored, Table own_cells, Table cells,
                const MatrixContext& context)
      : SortedMatrix(context),
        stored_(std::move(stored)),
        own_cells_(std::move(own_cells)),
        cells_(std::move(cells)) {}

  std::string_view layout() const override { return stored_->layout(); }
  Index n_entries() const override { return stored_->n_entries(); }
  std::vector<float> sample_values() override { return stored_->sample_values(); }
  Index bytes_read() const override { return stored_->bytes_read(); }
  std::string_view method() const override { return stored_->method(); }

 private:
  [[noreturn]] void refuse_repeats() const {
    refuse(
        "{}: {} has other cells than the genes have, or has them in another order, and some of their names "
        "repeat. "
        "Give both modalities the same cells, or make the names unique.",
        context().file, context().label);
  }

  // For each stored row, its cell, or -1.
  std::vector<std::int32_t> find_cells(std::vector<bool>& is_found) const {
    std::vector<std::pair<std::uint64_t, std::int32_t>> by_name;
    for_each_name(cells_, [&](Index cell, std::uint64_t name) { by_name.emplace_back(name, cell); });
    std::ranges::sort(by_name);
    const auto name_of_entry = &decltype(by_name)::value_type::first;
    if (std::ranges::adjacent_find(by_name, {}, name_of_entry) != by_name.end()) refuse_repeats();
    std::vector<std::int32_t> cell_of_row(own_cells_.rows(), -1);
    for_each_name(own_cells_, [&](Index row, std::uint64_t name) {
      const auto found = std::ranges::lower_bound(by_name, name, {}, name_of_entry);
      if (found == by_name.end() || found->first != name) return;
      if (is_found[found->second]) refuse_repeats();
      is_found[cell_of_row[row] = found->second] = true;
    });
    if (std::ranges::count(is_found, true) == 0)
      refuse("{}: {} has none of the cells that the genes have. Name the cells alike in both modalities.",
             context().file, context().label);
    return cell_of_row;
  }

  void scan(CellSorter& sorter, ThreadTeam* /*team*/) override {
    std::vector<bool> is_found(n_cells());
    const std::vector<std::int32_t> cell_of_row = find_cells(is_found);
    ThreadTeam alone(1);
    CsrRows rows;
    const Range all{0, own_cells_.rows()};
    for (Index i = 0; i < all.pieces(matched_piece_rows); ++i) {
      const Range piece = all.piece(i, matched_piece_rows);
      stored_->read(piece, rows, alone);
      for (Index row = 0; row < piece.size(); ++row) {
        const Index cell = cell_of_row[piece.begin + row];
        for (Index e = rows.offsets[row]; cell >= 0 && e < rows.offsets[row + 1]; ++e)
          sorter.add(cell, rows.genes[e], rows.values[e]);
      }
    }
    for (Index cell = 0; cell < n_cells(); ++cell) {
      for (Index protein = 0; !is_found[cell] && protein < n_genes(); ++protein)
        sorter.add(cell, protein, NAN);
    }
  }

  std::unique_ptr<CellMatrix> stored_;
  Table own_cells_;
  Table cells_;
};

}  // namespace

ProteinCounts proteins_of_matrix(std::string label, std::vector<std::string> names,
                                 std::shared_ptr<CellMatrix> matrix) {
  const Index width = matrix->n_genes();
  return {std::move(label), width, std::move(names),
          [matrix = std::move(matrix), width](Range cells, std::span<float> out, ThreadTeam& team) {
            CsrRows rows;
            matrix->read(cells, rows, team);
            std::ranges::fill(out, 0);
            for (Index i = 0; i < cells.size(); ++i) {
              for (Index e = rows.offsets[i]; e < rows.offsets[i + 1]; ++e)
                out[i * width + rows.genes[e]] += rows.values[e];
            }
          }};
}

ProteinCounts proteins_of_table(std::string label, const Table& table) {
  std::vector<Column> columns;
  for (const std::string& name : table.columns()) {
    const Column& column = columns.emplace_back(table.column(name, ""));
    if (column.kind() == ValueKind::text)
      refuse("{}: column {} of {} holds text. Leave only the proteins' counts there.", table.file_name(),
             in_quotes(name), label);
  }
  return {std::move(label), std::ssize(columns), table.columns(),
          [columns](Range cells, std::span<float> out, ThreadTeam& /*team*/) {
            for (std::size_t j = 0; j < columns.size(); ++j) {
              for (std::size_t i = 0; const auto& value : columns[j].read(cells))
                out[i++ * columns.size() + j] = value ? std::visit(as_count, *value) : NAN;
            }
          }};
}

std::unique_ptr<CellMatrix> match_cells(std::unique_ptr<CellMatrix> matrix, const Table& own_cells,
                                        const Table& cells, const MatrixContext& context) {
  if (have_same_names(own_cells, cells)) return matrix;
  return std::make_unique<MatchedMatrix>(std::move(matrix), own_cells, cells, context);
}

}  // namespace syncyte
