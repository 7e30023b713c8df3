#pragma once

#include "atlas/columns/grouping.hpp"
#include "atlas/counts/protein_reader.hpp"
#include "atlas/counts/row_reader.hpp"
#include "cells/registry.hpp"
#include "dataset/gene_choice.hpp"
#include "store/count_reader.hpp"
#include "store/data_identity.hpp"

namespace syncyte {

// Refuses options that are out of range, or that do not go together.
void check_data_options(const DataOptions& options);

class Dataset;

// What one of many models takes of a dataset whose counts every node holds.
struct HeldPart {
  const Dataset& whole;
  const HeldCounts& counts;
  std::span<const std::int32_t> codes;  // by cell of the whole; with none, it takes every cell
  std::int32_t code = 0;
  bool chooses_genes = false;  // or else it has those of the whole
};

// A command's inputs as one atlas, with its matrix, cells and genes chosen. Cells are numbered from 0, in the
// inputs' order. What grows with their number is held once on each node.
class Dataset {
 public:
  using Context = DataContext;

  // Collective over the world. It reads the counts if an option chooses cells or genes by them.
  Dataset(const std::vector<std::string>& inputs, const DataOptions& options, const Context& context);
  // The same, but with the cells of `part` in place of those that the options would choose. It reads no count
  // of the inputs.
  Dataset(const std::vector<std::string>& inputs, const DataOptions& options, const Context& context,
          const HeldPart* part);

  const Inputs& inputs() const { return inputs_; }
  const Obs& obs() const { return obs_; }
  // The first input's.
  const MatrixName& matrix() const { return inputs_[0].matrix; }
  Index n_cells() const { return obs_.rows(); }
  // By cell, 1 if --train-cells holds for it; empty without that option.
  std::span<const std::uint8_t> training_marks() const { return training_marks_.values(); }

  const GeneChoice& genes() const { return genes_; }
  const std::vector<std::string>& gene_names() const { return genes_.names; }

  // Null unless the options ask for proteins.
  const ProteinReader* proteins() const { return proteins_ ? &*proteins_ : nullptr; }

  // For a RowReader.
  RowChoice rows() const { return {inputs_, obs_.selection(), genes_.places, only_describes_}; }
  // Collective over the world.
  std::unique_ptr<CountReader> open_counts(ThreadTeam& team) const;
  // The packed file, if that is the one input and all its cells and genes are chosen.
  std::shared_ptr<const PackedFile> streamable() const;

  // For one rank. Each adds that table to a new h5ad file, in pieces, and returns it. If the batch key has
  // several columns, obs also gets their joined labels, under the key's name, as scvi-tools needs them.
  Hdf5Node write_obs(const Hdf5Node& root, Reporter& reporter) const;
  // With `all_columns` it has the first input's; otherwise only the genes' names.
  Hdf5Node write_var(const Hdf5Node& root, bool all_columns) const;

  // Collective over the world. `counts` is the digest that a pass over the counts gave, summed over the
  // ranks. It reads obs, unless the first rank has written that already.
  DataIdentity identify(std::uint64_t counts) const;
  // The same from the totals of open_counts. It reads the counts of a packed file that has no digest.
  DataIdentity identify(const CountTotals& totals, ThreadTeam& team, Reporter& reporter) const;
  // Both are collective over the world, and tell of what the latest pass over the counts has found.
  void warn_of_empty_cells(Reporter& reporter) const;
  // As when some batches were normalised and others not.
  void warn_of_mixed_values(Reporter& reporter) const;

  // Notes in a model's registry that it is trained on these cells.
  void register_in(Registry& registry) const;

 private:
  void take_cells_of(const HeldPart& part);
  void check_labels(const DataOptions& options, const Context& context);
  std::vector<std::string> readable_columns(Reporter& reporter) const;

  const Cluster& cluster_;
  std::filesystem::path scratch_;
  bool only_describes_;
  Inputs inputs_;
  Obs obs_;
  std::optional<ProteinReader> proteins_;
  CellMarks training_marks_;
  GeneChoice genes_;
  std::string batch_key_;
  std::optional<Grouping> joined_batches_;
  bool has_key_on_source_ = false;
  mutable std::optional<DataIdentity> of_obs_;  // its cells and columns, once this rank has read them all
};

// Consecutive cells' counts.
struct CountSlab {
  Range cells;
  std::vector<Index> offsets{0};  // one more than the cells
  std::vector<std::int32_t> genes;
  std::vector<float> counts;

  // Of the slab's cell `i`.
  CountRow row(Index i) const {
    const Range entries{offsets[i], offsets[i + 1]};
    return {slice(genes, entries), slice(counts, entries)};
  }
  // The sum of digest_of_row.
  std::uint64_t digest(ThreadTeam& team) const;
};

// Collective over the world. Reads every cell once, in slabs of about `slab_nonzeros`, and in rounds. In each
// round every rank calls `take` once, perhaps with no cells, so `take` may be collective; it must do its own
// agreeing. Cells rise with the rank, and then with the round. A packed file is first sorted in the scratch
// folder.
void read_in_order(const Dataset& dataset, Index slab_nonzeros, std::string_view activity,
                   const DataContext& context, const std::function<void(const CountSlab&)>& take);

}  // namespace syncyte
