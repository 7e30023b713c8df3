#pragma once

#include "row_coder.hpp"
#include "syncyte/io/h5ad_reader.hpp"
#include "syncyte/io/long_array.hpp"
#include "syncyte/parallel/shared_window.hpp"

namespace syncyte {

// A CSR matrix of an h5ad file. Slabs are runs of cells with equal numbers of nonzeros.
class H5adCounts final : public CountReader {
 public:
  struct Source {
    const std::filesystem::path& path;
    const H5adReader& file;
    const MatrixName& matrix;
    std::span<const std::int32_t> gene_map;
    bool allow_non_counts;
  };

  // Collective over the world, as is its destruction.
  H5adCounts(const Source& source, const Cluster& cluster, ThreadTeam& team);

  Index n_cells() const override { return arrays_.n_cells; }
  const CountSurvey& survey() const override { return survey_; }
  Index work() const override { return work_before(n_cells()); }
  CountTotals read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) override;
  Index bytes_read() const override;
  std::string_view method() const override { return parallel_ && !parallel_failed_ ? "mpi-io" : "posix"; }

 private:
  struct Readers {
    LongArrayReader genes;
    LongArrayReader values;
  };

  void load_offsets(const Cluster& cluster);
  void take_survey(ThreadTeam& team);
  Index work_before(Index cell) const;
  // The cells of `cells` in part `i` of `n` with equal work.
  Range part_by_work(Range cells, Index i, Index n) const;
  void fetch(Range cells, ThreadTeam& team);
  // A fetched cell's stored entries. Refuses values that cannot be counts, and genes out of range.
  CountRow checked_row(Index cell) const;
  void pointing_to_counts(const std::function<void()>& work) const;

  Source source_;
  CsrArrays arrays_;
  SharedArray<Index> offsets_;
  Readers plain_;
  std::optional<Readers> parallel_;
  bool parallel_failed_ = false;
  CountSurvey survey_;
  std::vector<RowCoder> coders_;  // by thread
  Index first_fetched_ = 0;
  std::vector<std::int32_t> genes_;
  std::vector<float> values_;
};

// " Counts are in layer "x": give --layer x." if another matrix holds counts; else nothing.
std::string point_to_counts(const H5adReader& file, const MatrixName& instead_of);

}  // namespace syncyte
