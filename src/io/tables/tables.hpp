#pragma once

#include "io/containers/node.hpp"
#include "io/tables/table.hpp"

// The sources that Tables and Columns are made from.
namespace syncyte {

using Values = std::vector<std::optional<Category>>;

// Gives the values of some rows.
using ReadValues = std::function<Values(Range)>;

// A plain column, or with `type.categorical` one whose `read` gives labels that are all among the categories.
Column column_from(ColumnType type, ReadValues read);
Column column_of_values(ColumnType type, Values values);
// With `as_categories`, the distinct texts are its categories, sorted.
Column text_column(std::vector<std::string> texts, bool as_categories = false);
// "0", "1" and so on, which is what anndata names rows that have no names.
Column numbered_rows();

// An array with one axis of `rows` values, or one of anndata's encodings of a column.
Column stored_column(const NodePtr& node, Index rows);

// An AnnData table in any of its encodings. `uns`, which may be null, holds the categories of the oldest.
Table anndata_table(const NodePtr& node, const NodePtr& uns);

// Refuses a file with more cells or genes than the limits.
void require_within_limits(const std::string& file, Index n_cells, Index n_genes);

// A modality's obs, followed by the columns that its MuData, `root`, has for all modalities.
Table with_shared_columns(const Table& own, const Node& root, const std::string& modality,
                          std::vector<std::string>& notes);

}  // namespace syncyte
