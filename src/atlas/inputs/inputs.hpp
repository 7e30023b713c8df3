#pragma once

#include <map>

#include "atlas/inputs/data_context.hpp"
#include "atlas/inputs/gene_join.hpp"
#include "atlas/inputs/input_list.hpp"
#include "atlas/labels/categories.hpp"
#include "io/formats/data_file.hpp"
#include "store/packed_file.hpp"

namespace syncyte {

struct HeldCounts;

// A cell costs about as much to read as this many entries, which also bounds the cells in a slab of empty
// ones.
inline constexpr Index work_per_cell = 8;

// What is remembered of an input while it is closed.
struct Input {
  std::string address;
  std::string name;   // for messages
  std::string label;  // in the column `source`
  std::string format;
  MatrixName matrix;
  bool has_matrix = true;
  bool is_packed = false;
  bool has_gene_key = false;
  Index n_genes = 0;
  Range rows;                // among all inputs' cells
  Range work;                // likewise, in entries and work_per_cell
  Index gene_list = 0;       // the same for inputs whose genes have the same names in the same order
  std::string former_label;  // by label_inputs, as the first release gave it
  std::string cells_digest;  // of their number and their first names
  bool is_minified = false;  // it has posteriors in place of counts
};

// How scvi-tools has started the names of a minified file's latent_qzm and latent_qzv.
inline constexpr std::array posterior_stems{"scvi_", "_scvi_", "scanvi_", "_scanvi_", "ldvae_"};

// What a rank saw in its latest pass over the counts.
struct CellTally {
  Index n_empty = 0;
  Index n_whole = 0;                    // cells whose first values are all whole numbers
  Index n_fractional = 0;               // and those where none is
  std::vector<Index> fractional_cells;  // where the first few runs of those start

  void add(Index cell, std::span<const float> counts);

 private:
  bool was_fractional_ = false;
};

// An input's var, for the genes that its matrix has.
class StoredGenes {
 public:
  // `rows` are theirs in the table; none means all.
  StoredGenes(Table var, std::vector<std::int32_t> rows) : var_(std::move(var)), rows_(std::move(rows)) {}

  const Table& table() const { return var_; }
  // Nothing for a column that cannot be read.
  std::optional<ColumnType> readable_type(const std::string& column) const;
  ColumnValues read(const std::string& column, std::string_view option) const;
  // The first of the comma-separated `keys` that is a column, if any is.
  std::optional<std::string> find_key(const std::string& keys) const;
  // From that column, and from the index where there is none or it has no value.
  std::vector<std::string> names(const std::string& keys) const;

 private:
  ColumnValues of_stored(ColumnValues all) const;

  Table var_;
  std::vector<std::int32_t> rows_;
};

// The columns of obs over all inputs.
struct ObsSchema {
  std::vector<std::string> names;  // as they first appear
  std::map<std::string, ColumnMerger> columns;
  std::map<std::string, std::string> problems;  // why a column cannot be read
  std::string index_name;
  ColumnMerger index;
};

// The inputs of a command, end to end. At most one is open at a time.
class Inputs {
 public:
  // Collective over the world. Each input is looked at by one rank.
  Inputs(std::span<const std::string> data, const DataOptions& options, const DataContext& context);

  Index size() const { return std::ssize(list_); }
  const Input& operator[](Index i) const { return list_[i]; }
  const std::vector<Input>& list() const { return list_; }
  Index n_rows() const { return list_.back().rows.end; }
  Index work() const { return list_.back().work.end; }
  Index input_of_row(Index row) const;
  // For messages: the input's name, or how many there are.
  std::string name() const;

  // " Counts are in layer "x": give --layer x." if another matrix of the input holds counts; else nothing.
  std::string point_to_counts(Index i) const;

  const SampleSheet& sheet() const { return sheet_; }
  const FileOpener& opener() const { return opener_; }
  // Each lasts until another input is asked for.
  const DataFile& file(Index i) const;
  std::shared_ptr<const PackedFile> packed(Index i) const;
  void close() const;

  StoredGenes stored_genes(Index i) const;
  const GeneJoin& genes() const { return genes_; }
  // For each stored gene of an input, its place among genes().names(), or -1.
  std::vector<std::int32_t> gene_places(Index i) const;

  CellTally& tally() const { return tally_; }

  // Null unless the counts are to be read from there.
  const HeldCounts* held() const { return held_; }
  void read_from(const HeldCounts& counts) { held_ = &counts; }

  ObsSchema take_schema() { return std::exchange(schema_, {}); }

 private:
  void turn_to(Index i) const;
  Bytes survey(Index i, const DataOptions& options);
  Index choose_matrix(Index i, const DataOptions& options);
  void take_survey(ByteReader& in, const DataOptions& options, std::vector<std::string>& notes,
                   std::vector<std::string>& warnings);
  void check_matrices(const DataOptions& options, Reporter& reporter) const;

  std::shared_ptr<InputWatch> watch_;
  FileOpener opener_;
  bool follows_model_;  // in the choice of the matrix
  std::string gene_key_;
  SampleSheet sheet_;
  std::vector<Input> list_;
  std::map<std::size_t, Index> gene_lists_;  // by a hash of the names
  GeneJoin genes_;
  ObsSchema schema_;
  std::shared_ptr<const PackedFile> only_packed_;  // the single input, with its tables in shared memory
  const HeldCounts* held_ = nullptr;

  mutable CellTally tally_;
  mutable Index open_ = -1;
  mutable std::unique_ptr<DataFile> file_;
  mutable std::shared_ptr<const PackedFile> packed_;
};

// The columns in a key such as "dataset_id,assay".
std::vector<std::string> split_key(std::string_view key);

// Whether a sample of a matrix's values are all whole and not negative.
bool holds_counts(const DataFile& file, const MatrixName& matrix);
// " Counts are in layer "x": give --layer x." if another matrix holds counts; else nothing.
std::string point_to_counts(const DataFile& file, const MatrixName& instead_of);

// Far above any real count, and low enough that the likelihood cannot overflow a float.
inline constexpr float max_count = 1e12F;

}  // namespace syncyte
