#include "dataset/embeddings.hpp"

#include <cmath>

#include "atlas/columns/annotations.hpp"
#include "io/write/h5ad_writer.hpp"

namespace syncyte {
namespace {

constexpr Index values_copied_at_once = 1 << 18;

}  // namespace

// Rows that lie close are read together.
void read_cells(const CellArray& array, const RowOfCell& row_of, Range cells, std::span<float> out) {
  std::ranges::fill(out, NAN);
  std::vector<std::pair<Index, Index>> wanted;
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    if (row_of(cell) >= 0) wanted.emplace_back(row_of(cell), cell - cells.begin);
  }
  std::ranges::sort(wanted);
  const Index most_rows = divide_up(values_copied_at_once, array.width);
  const Index widest_gap = divide_up(1 << 12, array.width);
  std::vector<float> values;
  for (auto next = wanted.begin(); next != wanted.end();) {
    Range rows{next->first, next->first + 1};
    auto end = next;
    for (; end != wanted.end() && end->first < std::min(rows.begin + most_rows, rows.end + widest_gap); ++end)
      rows.end = end->first + 1;
    values.resize(rows.size() * array.width);
    array.read(rows, values);
    for (; next != end; ++next)
      std::copy_n(&values[(next->first - rows.begin) * array.width], array.width,
                  &out[next->second * array.width]);
  }
}

void copy_cells(const CellArray& array, const RowOfCell& row_of, Index n_cells, const Hdf5Node& obsm,
                const std::string& name) {
  const Hdf5Node copy = obsm.add_array<float>(name, {n_cells, array.width});
  set_encoding(copy, "array", "0.2.0");
  const Range all{0, n_cells};
  const Index piece_cells = divide_up(values_copied_at_once, array.width);
  std::vector<float> values;
  for (Index i = 0; i < all.pieces(piece_cells); ++i) {
    const Range cells = all.piece(i, piece_cells);
    values.resize(cells.size() * array.width);
    read_cells(array, row_of, cells, values);
    copy.write<float>(cells, values);
  }
}

void copy_embeddings(const Dataset& dataset, const Hdf5Node& obsm, Reporter& reporter) {
  const Inputs& inputs = dataset.inputs();
  const CellSelection& cells = dataset.obs().selection();
  std::set<std::string> left_out;
  const auto copy_all = [&](const DataFile& file, const RowOfCell& row_of) {
    for (const std::string& name : file.cell_array_names()) {
      if (obsm.has(name)) continue;
      const std::optional<CellArray> array = file.cell_array(name);
      if (row_of && array && array->width >= 1 && array->width <= most_dimensions) {
        copy_cells(*array, row_of, cells.size(), obsm, name);
      } else {
        left_out.insert(name);
      }
    }
  };
  const auto& tables = dataset.obs().annotations();
  for (std::size_t i = tables.size(); i-- > 0;) {
    const std::string& address = tables[i]->address();
    const bool is_anndata =
        !tables[i]->is_sheet() &&
        (is_remote(address) || std::filesystem::is_directory(address) || Hdf5Node::is_hdf5(address));
    if (is_anndata)
      copy_all(*inputs.opener().open(address),
               [&](Index cell) { return tables[i]->entry_of(cells.row(cell)); });
  }
  // Each of several inputs would be in a space of its own.
  copy_all(inputs.file(0), inputs.size() > 1 ? RowOfCell() : [&](Index cell) { return cells.row(cell); });
  if (!left_out.empty())
    reporter.say(
        fmt::format("These parts of obsm are not embeddings of all the cells, and are not copied: {}.",
                    list_names(std::vector(left_out.begin(), left_out.end()))));
}

}  // namespace syncyte
