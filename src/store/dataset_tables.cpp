// A dataset's obs and var, as tables of an h5ad file.
#include "syncyte/core/text.hpp"
#include "syncyte/io/column_writer.hpp"
#include "syncyte/io/h5ad_writer.hpp"
#include "syncyte/store/dataset.hpp"

namespace syncyte {
namespace {

using PieceWriter = std::function<void(Range cells)>;

// An input at a time, so that each is opened once.
void write_by_input(const Obs& obs, std::span<const PieceWriter> writers) {
  for (const Input& input : obs.inputs().list()) {
    const Range cells = obs.selection().cells_in(input.rows);
    for (const PieceWriter& write : writers) {
      for (Index i = 0; i < cells.pieces(piece_rows); ++i) write(cells.piece(i, piece_rows));
    }
  }
}

// For each categorical column, a mark on the categories to keep.
std::map<std::string, Bytes> find_used(const Obs& obs, std::span<const std::string> columns) {
  std::map<std::string, Bytes> used;
  std::vector<PieceWriter> markers;
  for (const std::string& name : columns) {
    Bytes& marks = used[name] = Bytes(obs.type(name, "").categories.size(), obs.selection().is_all() ? 1 : 0);
    if (!marks.empty() && !obs.selection().is_all())
      markers.emplace_back([&](Range cells) { mark_used(obs, name, cells, marks); });
  }
  write_by_input(obs, markers);
  return used;
}

PieceWriter start_column(const Hdf5Node& table, const Obs& obs, const std::string& name,
                         const Bytes& is_used) {
  ColumnType type = obs.type(name, "");
  const std::vector<std::int32_t> new_codes = drop_unused(type.categories, is_used);
  const ColumnWriter writer(table, name, type, obs.rows());
  if (!type.categorical)
    return [&obs, &name, writer](Range cells) { writer.write(cells.begin, obs.read(name, cells)); };
  return [&obs, &name, writer, new_codes](Range cells) {
    std::vector<std::int32_t> codes(cells.size());
    obs.read_codes(name, cells, codes);
    for (std::int32_t& code : codes) code = code < 0 ? -1 : new_codes[code];
    writer.write_codes(cells.begin, codes);
  };
}

}  // namespace

Hdf5Node Dataset::write_obs(const Hdf5Node& root, Reporter& reporter) const {
  std::vector<std::string> columns;
  for (const std::string& name : obs_.columns()) {
    try {
      obs_.type(name, "");
      if (!joined_batches_ || name != batch_key_) columns.push_back(name);
    } catch (const InputError& error) {
      reporter.warn(fmt::format("A column is left out of the obs that is written. {}", error.what()));
    }
  }

  Hdf5Node table = add_bare_table(root, "obs");
  const bool is_name_taken = std::ranges::find(columns, obs_.index_name()) != columns.end() &&
                             obs_.type(obs_.index_name(), "") != obs_.index_type();
  const ColumnWriter index =
      ColumnWriter::index(table, is_name_taken ? "_index" : obs_.index_name(), obs_.index_type(), n_cells());
  std::vector<PieceWriter> writers{[&](Range cells) { index.write(cells.begin, obs_.read_index(cells)); }};
  const std::map<std::string, Bytes> used = find_used(obs_, columns);
  for (const std::string& name : columns) writers.push_back(start_column(table, obs_, name, used.at(name)));
  if (joined_batches_) {
    const Grouping& batches = *joined_batches_;
    const ColumnWriter writer(table, batch_key_, {.categorical = true, .categories = batches.categories()},
                              n_cells());
    writers.emplace_back([&batches, writer](Range cells) {
      std::vector<std::int32_t> codes(cells.size());
      batches.read_codes(cells, codes);
      writer.write_codes(cells.begin, codes);
    });
  }
  write_by_input(obs_, writers);
  obs_.close();
  return table;
}

Hdf5Node Dataset::write_var(const Hdf5Node& root, bool all_columns) const {
  const Index n_genes = std::ssize(gene_names());
  Hdf5Node table = add_table(root, "var", n_genes);
  table_index(table).write_texts(0, gene_names());
  if (!all_columns) return table;

  std::vector<Index> stored_gene(n_genes, -1);
  for (Index gene = 0; const std::int32_t place : inputs_.gene_places(0)) {
    if (place >= 0 && genes_.places[place] >= 0) stored_gene[genes_.places[place]] = gene;
    ++gene;
  }
  const auto copy = [&](const std::string& name, ColumnType type, const ColumnValues& stored) {
    ColumnValues values;
    for (const Index gene : stored_gene) values.push_back(gene < 0 ? std::nullopt : stored[gene]);
    type.nullable =
        type.nullable || (!type.categorical && std::ranges::count(values, std::optional<Category>()) > 0);
    const ColumnWriter writer(table, name, type, n_genes);
    if (!type.categorical) return writer.write(0, values);
    std::map<std::optional<Category>, std::int32_t> code_of{{std::nullopt, -1}};
    for (std::int32_t code = 0; const Category& category : type.categories) code_of[category] = code++;
    std::vector<std::int32_t> codes;
    for (const auto& value : values) codes.push_back(code_of.at(value));
    writer.write_codes(0, codes);
  };
  const StoredGenes var = inputs_.stored_genes(0);
  for (const std::string& name : var.table().columns()) {
    if (const auto type = var.readable_type(name); type && name != "_index")
      copy(name, *type, var.read(name, ""));
  }
  // Marks that scanpy made after raw was put aside.
  if (!matrix().raw) return table;
  const StoredGenes other(inputs_.file(0).var(false), {});
  for (const std::string& name : other.table().columns()) {
    const auto type = other.readable_type(name);
    if (table.has(name) || !type || type->categorical || type->values != ValueType::boolean) continue;
    if (const auto marks = marks_by_name(other, name, var))
      copy(name, {.values = ValueType::boolean}, *marks);
  }
  return table;
}

}  // namespace syncyte
