#pragma once

#include "atlas/columns/obs.hpp"
#include "atlas/inputs/protein_panels.hpp"

namespace syncyte {

// The proteins of the selected cells. Reading is not collective.
class ProteinReader {
 public:
  // Collective over the world. It borrows `obs`, whose cells may still be narrowed.
  ProteinReader(const Obs& obs, const DataOptions& options, const DataContext& context);

  const ProteinPanels& panels() const { return panels_; }
  const ProteinPlace& place() const { return place_; }
  Index n_proteins() const { return std::ssize(panels_.names()); }
  Reporter& reporter() const { return reporter_; }

  // As [cells, proteins], with `unmeasured` for what a cell's input lacks. Refuses values that are not
  // counts. Returns the cells' part of the digest of the counts.
  std::uint64_t read(Range cells, std::span<float> out) const;
  // Closes the input in hand.
  void close() const {
    open_input_ = -1;
    counts_.reset();
  }

 private:
  void read_of_input(Index input, Range cells, std::span<float> out) const;
  float checked(float value, Index column) const;

  const Obs& obs_;
  ProteinPanels panels_;
  ProteinPlace place_;
  bool allows_fractions_;
  ThreadTeam& team_;
  Reporter& reporter_;

  mutable Index open_input_ = -1;
  mutable std::optional<ProteinCounts> counts_;
  mutable std::vector<std::int32_t> places_;
};

}  // namespace syncyte
