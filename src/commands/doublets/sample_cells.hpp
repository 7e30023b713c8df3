#pragma once

#include "commands/doublets/samples.hpp"
#include "inference/evaluators.hpp"
#include "inference/latent_encoder.hpp"
#include "inference/model_columns.hpp"
#include "job/shared_output.hpp"
#include "store/record_sorter.hpp"

namespace syncyte {

// What SOLO sees of a sample: each cell's latent and the logarithm of its library size.
struct SampleFeatures {
  std::vector<Index> cells;  // those that have counts
  Index width = 0;
  std::vector<float> values;  // a row for each of those, and then for each simulated doublet

  Index n_rows() const { return std::ssize(values) / width; }
};

// The cells' coded rows on disk, by sample, so that only one sample's are in a rank's memory at a time.
class SampleCells {
 public:
  struct Parts {
    const Dataset& dataset;
    const Model& model;
    const ModelColumns& columns;
    const Samples& samples;
    Evaluators& evaluators;
    const DataContext& context;
    double thinned_share;  // of the doublets, which keep each count with a chance of a half
  };

  // Collective over the world, as are the next two.
  explicit SampleCells(const Parts& parts);

  // One pass over the counts, which also writes every cell's latent. Returns their digest.
  std::uint64_t read(const SharedOutput& out);
  // Each rank gets its own of these places in the queue, which are no more than the ranks. With `ratio` times
  // as many doublets, each the sum of two of its cells.
  std::optional<SampleFeatures> take(Range places, Index ratio,
                                     const std::function<std::uint64_t(Index place)>& key_of);

  // About what a rank holds for each cell of the sample in hand.
  Index bytes_per_cell() const { return 3 * (row_bytes_ + header_bytes()); }

 private:
  struct Pairs;

  Index width() const { return parts_.model.options.n_latent + 1; }
  Index header_bytes() const;
  void spill(const CountSlab& slab, const ModelColumns::Values& columns, std::span<const float> latent);
  void add_pair(ByteView first, ByteView second, Pairs& pairs) const;
  void simulate(std::span<const Record> cells, Index n_doublets, std::uint64_t key,
                SampleFeatures& features) const;

  Parts parts_;
  DataShape shape_;
  LatentSummary summary_;
  CountCode code_;
  Index row_bytes_ = 0;
  std::optional<RecordSorter> sorter_;
};

}  // namespace syncyte
