#pragma once

#include "store/packed_file.hpp"

namespace syncyte {

// All the counts of a packed file, whose rows pass through as they are. Slabs are runs of pages.
class PackedCounts final : public CountReader {
 public:
  explicit PackedCounts(const PackedFile& file);

  Index n_cells() const override { return file_.description().n_cells; }
  const CountSurvey& survey() const override { return survey_; }
  Index work() const override { return file_.description().totals.nonzeros + n_cells(); }
  CountTotals read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) override;
  Index bytes_read() const override { return bytes_read_; }
  std::string_view method() const override { return "packed"; }

 private:
  const PackedFile& file_;
  Permutation shuffle_;
  CountSurvey survey_;
  Bytes pages_;
  Index bytes_read_ = 0;
};

}  // namespace syncyte
