#pragma once

#include "dataset/dataset.hpp"
#include "store/rows.hpp"
#include "training/data/cell_split.hpp"
#include "training/data/memory_plan.hpp"

namespace syncyte {

// A dataset's counts, placed in the nodes' memory. Where every node has them all, any number of views and
// fits can share them. Shards and streams are cut for the one split that the request gives.
class LoadedAtlas {
 public:
  // All but the dataset is what the memory is planned for.
  struct Source {
    const TrainRequest& request;
    const Dataset& dataset;
    Index column_bytes;
    const NetworkPlan& network;
    EngineKind engine;
    const std::filesystem::path& scratch;
    bool is_on_gpu = false;
  };

  // Collective over the world.
  LoadedAtlas(const Source& source, const Cluster& cluster, ThreadTeam& team, Reporter& reporter);
  // Of rows that every node has, with slots by `shuffle`.
  LoadedAtlas(std::unique_ptr<Rows> rows, Index n_genes, const Permutation& shuffle, const Cluster& cluster)
      : cluster_(cluster), n_genes_(n_genes), shuffle_(shuffle), rows_(std::move(rows)) {}

  const MemoryPlan& plan() const { return plan_; }
  Rows& rows() const { return *rows_; }
  Index n_genes() const { return n_genes_; }
  // That of the rows' slots.
  const Permutation& shuffle() const { return shuffle_; }
  // As in SamplerOptions.
  Index run_cells() const { return run_cells_; }

  // Of the input's counts: how this rank read them, and how much.
  const std::string& read_method() const { return read_method_; }
  Index bytes_read() const { return bytes_read_; }

 private:
  CellSplit split_for(const Source& source, std::span<const Index> empty_slots) const;
  std::unique_ptr<CountReader> choose_held(const Source& source, const HeldCounts& held);
  void load_resident(const Source& source, CountReader& counts, ThreadTeam& team, Reporter& reporter);
  std::shared_ptr<const PackedFile> pack_for_streaming(const Source& source, CountReader& counts,
                                                       ThreadTeam& team, Reporter& reporter);
  void start_streaming(const Source& source, const std::shared_ptr<const PackedFile>& file);

  const Cluster& cluster_;
  Index n_genes_;
  Permutation shuffle_;
  Index run_cells_ = 0;
  MemoryPlan plan_;
  std::unique_ptr<PendingFile> temporary_pack_;
  SharedArray<Index> held_cells_;  // by cell; none if they are all that are held
  std::unique_ptr<Rows> of_held_;
  std::unique_ptr<Rows> rows_;
  std::string read_method_;
  Index bytes_read_ = 0;
};

// Collective over the world. All of a dataset's counts on every node, for fits that are planned later.
// Refuses, with `cure`, if they do not fit.
std::unique_ptr<Rows> hold_counts(const Dataset& dataset, const RunOptions& running, std::string_view cure,
                                  const DataContext& context);

}  // namespace syncyte
