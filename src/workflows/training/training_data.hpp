#pragma once

#include "memory_plan.hpp"
#include "syncyte/sampler/sampler.hpp"
#include "syncyte/store/dataset.hpp"
#include "syncyte/store/store.hpp"

namespace syncyte {

// A run's cells, placed in the nodes' memory and split for training.
class TrainingData {
 public:
  struct Source {
    const TrainRequest& request;
    const Dataset& dataset;
    const CellColumns& columns;
    const ParameterLayout& layout;
    EngineKind engine;
    const std::filesystem::path& scratch;
    bool is_on_gpu = false;
  };

  // Collective over the world.
  TrainingData(const Source& source, const Cluster& cluster, ThreadTeam& team, Reporter& reporter);

  const MemoryPlan& plan() const { return plan_; }
  Rows& rows() const { return *rows_; }
  const Split& split() const { return *split_; }
  Index max_block_cells() const { return std::min(sampler_options_.batch_size, split_->n_cells()); }
  const SamplerOptions& sampler_options() const { return sampler_options_; }

  // Of the input's counts: how this rank read them, and how much.
  const std::string& read_method() const { return read_method_; }
  Index bytes_read() const { return bytes_read_; }

  // Calls visit(cells) for blocks that, over all ranks, have every cell once. Each rank's are on its node.
  void for_each_own_block(const std::function<void(CellList)>& visit) const;

 private:
  void make_split(const Permutation& shuffle, std::span<const Index> empty_slots);
  std::vector<Holding> holdings(Index margin) const;
  void load_resident(CountReader& counts, ThreadTeam& team, Reporter& reporter);
  std::shared_ptr<const PackedFile> pack_for_streaming(const Source& source, CountReader& counts,
                                                       ThreadTeam& team, Reporter& reporter);
  void start_streaming(const std::shared_ptr<const PackedFile>& file);

  const Cluster& cluster_;
  std::span<const std::uint8_t> training_marks_;
  SharedArray<Index> unused_slots_;  // with --train-cells: those of the other cells, and of the empty
  SplitOptions split_options_;
  SamplerOptions sampler_options_;
  MemoryPlan plan_;
  std::unique_ptr<PendingFile> temporary_pack_;
  std::unique_ptr<Rows> rows_;
  std::unique_ptr<Split> split_;
  std::string read_method_;
  Index bytes_read_ = 0;
};

// Collective over the world. Empty unless the model has a latent library size.
LibraryPrior measure_library_prior(const TrainingData& data, bool holds_cells_out, CellSource& cells,
                                   const ParameterLayout& layout, const Communicator& ranks,
                                   ThreadTeam& team);

}  // namespace syncyte
