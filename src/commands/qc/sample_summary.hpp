#pragma once

#include "dataset/cell_quality.hpp"
#include "training/run/run_record.hpp"

namespace syncyte {

// What `qc` says of each sample, for one rank.
class SampleSummary {
 public:
  SampleSummary(const CellQuality& quality, Index n_cells);

  std::string csv() const;
  void tell(Reporter& reporter) const;
  // For run.json, and for the report.
  Json totals() const;
  Json pictures() const;

 private:
  struct Counts {
    Index cells = 0;
    std::array<Index, names_of(Flaw{}).size()> by_flaw{};

    Index outliers() const { return cells - by_flaw[0]; }
    double share() const { return static_cast<double>(outliers()) / static_cast<double>(cells); }
  };

  std::string name(Index sample) const;

  const CellQuality& quality_;
  std::vector<Counts> samples_;
  Counts all_;
};

}  // namespace syncyte
