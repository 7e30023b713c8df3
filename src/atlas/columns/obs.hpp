#pragma once

#include "atlas/inputs/inputs.hpp"
#include "store/cell_selection.hpp"

namespace syncyte {

class Annotations;

// The cells' columns as one table: the inputs' own, `source`, and those of the sample sheet and --obs. Rows
// are the selected cells. Reading is not collective, and holds no more than was asked for.
class Obs {
 public:
  // Collective over the world. It starts with every cell selected, or with those that --listed-only leaves.
  Obs(Inputs& inputs, const DataOptions& options, const DataContext& context);
  ~Obs();
  Obs(const Obs&) = delete;
  Obs& operator=(const Obs&) = delete;

  const CellSelection& selection() const { return selection_; }
  // Collective over the world. Keeps the marked cells.
  void keep(const CellMarks& marks, const Cluster& cluster) {
    selection_ = selection_.narrowed(marks, cluster);
  }

  const Inputs& inputs() const { return inputs_; }
  // The sample sheet, if there is one, and then the tables of --obs.
  const std::vector<std::unique_ptr<Annotations>>& annotations() const { return annotations_; }
  Index rows() const { return selection_.size(); }
  const std::vector<std::string>& columns() const { return names_; }
  bool has(const std::string& column) const { return types_.contains(column) || problems_.contains(column); }
  bool can_read(const std::string& column) const {
    return types_.contains(column) && !problems_.contains(column);
  }
  // Whether it is from --obs, and its labels are all numbers kept as they were written, such as 1.10.
  bool has_numbers_as_text(const std::string& column) const;
  // The name of the column that says which input a cell is from; empty if there is none.
  const std::string& source_column() const { return source_; }
  // Refuses a column that is absent or cannot be read. `option` is the one that asked for it.
  const ColumnType& type(const std::string& column, std::string_view option) const;

  ColumnValues read(const std::string& column, Range cells) const;
  // Categorical columns only. A missing value is -1.
  void read_codes(const std::string& column, Range cells, std::span<std::int32_t> codes) const;

  const std::string& index_name() const { return index_name_; }
  const ColumnType& index_type() const { return index_type_; }
  // With --index-unique, each name ends with that text and its input's name.
  ColumnValues read_index(Range cells) const;
  const std::string& index_unique() const { return index_unique_; }
  ColumnValues read_stored_index(Range cells) const;
  // Whether a column has the index's name, and is the index.
  bool has_index_as_column() const;

  // Closes the input in hand, and frees its caches.
  void close() const;

 private:
  struct OpenColumn;

  void name_source(const ObsSchema& schema, const DataOptions& options, Reporter& reporter);
  void settle_types(const ObsSchema& schema, const Communicator& ranks);
  void annotate(ObsSchema& schema, std::unique_ptr<Annotations> table, const Communicator& ranks);
  void keep_listed(const DataContext& context);
  bool is_annotated(const std::string& column) const;
  OpenColumn& open(Index input, const std::string& column) const;
  template <class T, class Read>
  void gather(Range cells, std::span<T> out, const Read& read) const;

  const Inputs& inputs_;
  CellSelection selection_;
  std::vector<std::string> names_;
  std::map<std::string, ColumnType> types_;
  std::map<std::string, std::string> problems_;
  std::string source_;
  std::string index_name_;
  ColumnType index_type_;
  std::string index_unique_;
  std::vector<std::unique_ptr<Annotations>> annotations_;

  mutable Index open_input_ = -1;
  mutable std::map<std::string, std::unique_ptr<OpenColumn>> open_columns_;
  mutable std::pair<Index, std::optional<Column>> open_index_;  // and its input
};

// Collective over the world. Calls visit(cells) for pieces that cover `n_cells` once between `ranks`.
void share_pieces(Index n_cells, const Communicator& ranks, const Communicator& world,
                  const std::function<void(Range)>& visit);

// Collective over the world. Marks the cells that meet a query, and refuses if none does.
CellMarks mark_cells(const Obs& obs, const std::string& query, std::string_view option,
                     const DataContext& context);

}  // namespace syncyte
