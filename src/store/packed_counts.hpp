#pragma once

#include "row_coder.hpp"
#include "syncyte/store/packed_file.hpp"

namespace syncyte {

// The counts of a packed file. Slabs are runs of pages. Rows pass through as they are, unless genes are left
// out.
class PackedCounts final : public CountReader {
 public:
  PackedCounts(const PackedFile& file, std::span<const std::int32_t> gene_map);

  Index n_cells() const override { return file_.description().n_cells; }
  const CountSurvey& survey() const override { return survey_; }
  Index work() const override { return file_.description().totals.nonzeros + n_cells(); }
  CountTotals read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) override;
  Index bytes_read() const override { return bytes_read_; }
  std::string_view method() const override { return "packed"; }

 private:
  CountTotals read_pages(Range pages, Bytes& records);

  const PackedFile& file_;
  Permutation shuffle_;
  bool keeps_all_genes_;
  CountSurvey survey_;
  RowCoder coder_;
  Bytes pages_;
  std::vector<std::int32_t> genes_;
  std::vector<float> counts_;
  Index bytes_read_ = 0;
};

}  // namespace syncyte
