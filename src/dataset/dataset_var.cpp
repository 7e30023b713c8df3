// A dataset's var, as a table of an h5ad file.
#include "dataset/dataset.hpp"
#include "io/write/table_writer.hpp"

namespace syncyte {
namespace {

struct GeneColumn {
  std::string name;
  ColumnType type;
  std::function<ColumnValues()> read;  // by stored gene
};

std::vector<GeneColumn> columns_of_first(const Inputs& inputs) {
  std::vector<GeneColumn> columns;
  const StoredGenes var = inputs.stored_genes(0);
  for (const std::string& name : var.table().columns()) {
    if (const auto type = var.readable_type(name); type && name != "_index")
      columns.push_back({name, *type, [var, name] { return var.read(name, ""); }});
  }
  // Marks that scanpy made after raw was put aside.
  if (!inputs[0].matrix.raw) return columns;
  const StoredGenes other(inputs.file(0).var(false), {});
  for (const std::string& name : other.table().columns()) {
    const auto type = other.readable_type(name);
    if (std::ranges::count(columns, name, &GeneColumn::name) > 0 || !type || type->categorical ||
        type->values != ValueType::boolean)
      continue;
    if (const auto marks = marks_by_name(other, name, var))
      columns.push_back({name, {.values = ValueType::boolean}, [values = *marks] { return values; }});
  }
  return columns;
}

// `stored_gene` has, for each row, the gene of the input, or -1.
void copy_gene_column(const GeneColumn& column, std::span<const Index> stored_gene,
                      const TableWriter& table) {
  const ColumnValues stored = column.read();
  ColumnValues values;
  for (const Index gene : stored_gene) values.push_back(gene < 0 ? std::nullopt : stored.at(gene));
  table.write_column(column.name, column.type, values);
}

}  // namespace

Hdf5Node Dataset::write_var(const Hdf5Node& root, bool all_columns) const {
  const Index n_genes = std::ssize(gene_names());
  const std::vector<GeneColumn> columns = all_columns ? columns_of_first(inputs_) : std::vector<GeneColumn>();
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &GeneColumn::name);
  const TableWriter table(root, "var", "_index", names, n_genes);
  table.index({}).write(0, ColumnValues(gene_names().begin(), gene_names().end()));
  if (columns.empty()) return table.node();

  std::vector<Index> stored_gene(n_genes, -1);
  for (Index gene = 0; const std::int32_t place : inputs_.gene_places(0)) {
    if (place >= 0 && genes_.places[place] >= 0) stored_gene.at(genes_.places[place]) = gene;
    ++gene;
  }
  for (const GeneColumn& column : columns) copy_gene_column(column, stored_gene, table);
  return table.node();
}

}  // namespace syncyte
