#pragma once

#include "dataset/cell_columns.hpp"
#include "dataset/dataset.hpp"
#include "model/model.hpp"

// The data's columns in a model's terms. Categories are matched by their labels as text.
namespace syncyte {

// Collective. Every rank reads it.
Model open_model(const std::string& path, const Communicator& ranks);

// `given`, with the model's genes, and with its keys where none is given. Collective.
DataOptions options_for(const Model& model, DataOptions given, const Communicator& ranks);

// Collective. The cells in each group, and last those in none.
std::vector<Index> count_groups(const Grouping& groups, Index n_cells, const Communicator& ranks);

// For each of `labels`, its place in `known`, or -1.
std::vector<std::int32_t> match_labels(std::span<const Category> labels, std::span<const Category> known);
// Labels may have commas, at which an option's list was split, so neighbouring items are tried together.
// Refuses an item that is none of `known`, which are `what`.
std::vector<Index> find_labels(std::span<const std::string> items, std::span<const Category> known,
                               std::string_view option, std::string_view what);
// Appends to a column. If the kinds of value differ, all become text.
void add_categories(CategoricalColumn& column, std::span<const Category> more);

// The columns that a command's use of the model depends on.
struct ColumnNeeds {
  bool batch = true;
  bool covariates = true;
  bool size_factor = false;
  bool trains = false;           // so the dispersion's column matters too
  bool adds_categories = false;  // otherwise one that the model lacks is refused
  std::string_view other_cure;   // for a new batch, besides syncyte map
};

class ModelColumns {
 public:
  // Collective. It holds nothing that grows with the cells.
  ModelColumns(const Obs& obs, const Model& model, const DataOptions& options, const ColumnNeeds& needs,
               const Communicator& ranks);

  // The model's, with the keys in use and any new categories.
  const Registry& registry() const { return registry_; }
  // The data's categories of this column that the model had already.
  Index n_shared(Index column) const { return n_shared_[column]; }

  // Collective. Refuses data with no proteins at all, unless the model knows that its batches have none.
  void require_known_panels(const Dataset& dataset, const Communicator& ranks) const;

  // What is not needed is 0.
  struct Values {
    std::vector<std::int32_t> codes;  // [cells, columns of codes]
    std::vector<float> continuous;    // [cells, continuous covariates]
    std::vector<float> size_factors;
    std::vector<float> proteins;  // [cells, proteins]; the caller's to fill
  };
  void read(Range cells, Values& out) const;
  // The same for all cells, once on each node. Collective over the world.
  CellColumns load(const Cluster& cluster) const;

 private:
  struct Matched {
    Index column;
    Grouping groups;
    std::vector<std::int32_t> codes;  // by group
  };

  void match(Index column, const std::string& key, const Communicator& ranks);
  void read_codes(const Matched& matched, Range cells, std::span<std::int32_t> codes) const;

  const Obs& obs_;
  ColumnNeeds needs_;
  Registry registry_;
  std::vector<Matched> matched_;
  std::vector<Index> n_shared_;
  std::vector<Index> batches_;  // that have cells, if they were matched
};

}  // namespace syncyte
