#include "inference/expression/group_table.hpp"

#include "core/text.hpp"
#include "inference/model_columns.hpp"
#include "io/write/table_writer.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

GroupTable::GroupTable(const Obs& obs, const std::string& key, const Communicator& ranks, Reporter& reporter)
    : obs_(obs),
      groups_(obs, key, "--groupby", ranks),
      labels_(groups_.categories()),
      n_cells_(count_groups(groups_, obs.rows(), ranks)) {
  const Index missing = n_cells_.back();
  n_cells_.pop_back();
  Bytes is_used;
  for (const Index n : n_cells_) is_used.push_back(n > 0 ? 1 : 0);
  row_of_group_ = drop_unused(labels_, is_used);
  std::erase(n_cells_, 0);
  agree(ranks, [&] {
    if (labels_.empty())
      refuse("{}: no cell has a value for {}. Give --groupby another column.", obs.inputs().name(),
             in_quotes(key));
  });
  if (missing > 0)
    reporter.warn(fmt::format("{} no value for {}, and so no group.",
                              counted(missing, "cell has", "cells have"), in_quotes(key)));
  for (const std::string& column : columns_of_key(obs, key)) {
    if (std::ranges::count(columns_, column, &KeyColumn::name) == 0)
      columns_.push_back(describe(obs, column, ranks));
  }
}

void GroupTable::read_rows(Range cells, std::span<std::int32_t> rows) const {
  groups_.read_codes(cells, rows);
  for (std::int32_t& row : rows) row = row < 0 ? -1 : row_of_group_[row];
}

GroupTable::KeyColumn GroupTable::describe(const Obs& obs, const std::string& column,
                                           const Communicator& ranks) const {
  const Grouping values(obs, column, "--groupby", ranks);
  std::vector<Index> code_of_row(rows(), -1);
  share_pieces(obs.rows(), ranks, ranks, [&](Range cells) {
    std::vector<std::int32_t> own_rows(cells.size());
    std::vector<std::int32_t> codes(cells.size());
    read_rows(cells, own_rows);
    values.read_codes(cells, codes);
    for (Index i = 0; i < cells.size(); ++i) {
      if (own_rows[i] >= 0) code_of_row[own_rows[i]] = codes[i];
    }
  });
  ranks.combine_each(std::span(code_of_row), Combine::max);
  const ColumnType& stored = obs.type(column, "--groupby");
  return {column,
          {.values = stored.values,
           .categorical = true,
           .ordered = stored.ordered,
           .categories = values.categories()},
          {code_of_row.begin(), code_of_row.end()}};
}

std::map<std::string, ColumnValues> GroupTable::constant_columns() const {
  std::map<std::string, ColumnValues> constant;
  for (const std::string& name : obs_.columns()) {
    if (obs_.can_read(name) && std::ranges::count(columns_, name, &KeyColumn::name) == 0)
      constant[name].resize(rows());
  }
  std::vector<Index> first_cell(rows(), -1);
  std::vector<std::int32_t> row_of;
  const Range all{0, obs_.rows()};
  constexpr Index cells_at_once = 16 * piece_rows;
  for (Index piece = 0; piece < all.pieces(cells_at_once) && !constant.empty(); ++piece) {
    const Range cells = all.piece(piece, cells_at_once);
    row_of.resize(cells.size());
    read_rows(cells, row_of);
    const auto stays_constant = [&](const std::string& name, ColumnValues& by_row) {
      const ColumnValues values = obs_.read(name, cells);
      for (Index i = 0; i < cells.size(); ++i) {
        const std::int32_t row = row_of[i];
        if (row < 0) continue;
        if (first_cell[row] < 0) first_cell[row] = cells.begin + i;
        if (first_cell[row] == cells.begin + i) by_row[row] = values[i];
        if (by_row[row] != values[i]) return false;
      }
      return true;
    };
    for (auto column = constant.begin(); column != constant.end();)
      column = stays_constant(column->first, column->second) ? std::next(column) : constant.erase(column);
  }
  obs_.close();
  return constant;
}

void GroupTable::write_obs(const Hdf5Node& root) const {
  std::vector<std::string> names(columns_.size());
  std::ranges::transform(columns_, names.begin(), &KeyColumn::name);
  const std::map<std::string, ColumnValues> constant = constant_columns();
  std::ranges::copy_if(obs_.columns(), std::back_inserter(names),
                       [&](const std::string& name) { return constant.contains(name); });
  const TableWriter obs(root, "obs", "_index", names, rows());
  obs.index({}).write(0, ColumnValues(labels_.begin(), labels_.end()));
  for (const KeyColumn& column : columns_) obs.column(column.name, column.type).write_codes(0, column.codes);
  for (const auto& [name, values] : constant) {
    ColumnType type = obs_.type(name, "");
    const std::set<std::optional<Category>> used(values.begin(), values.end());
    std::erase_if(type.categories, [&](const Category& label) { return !used.contains(label); });
    obs.write_column(name, type, values);
  }
  make_room_for(obs.node(), "n_cells");
  ColumnWriter(obs.node(), "n_cells", {.values = ValueType::int64}, rows())
      .write(0, ColumnValues(n_cells_.begin(), n_cells_.end()));
}

}  // namespace syncyte
