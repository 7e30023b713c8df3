#pragma once

#include "io/containers/hdf5/hdf5.hpp"
#include "training/fit/run_start.hpp"

namespace syncyte {

// What the Python package says of a module and its cells, besides model.pt: see
// docs/development/architecture.md. The file has the cells in the order of their slots, so that the script's
// own split is that of the fit. All calls but the accessors are collective over the world.
class Handover {
 public:
  Handover(const std::filesystem::path& path, Index seed, const Cluster& cluster);

  const Permutation& shuffle() const { return shuffle_; }
  Index n_validating() const { return number("n_validating"); }
  // Of the AnnData, which also has those that neither train nor validate.
  Index n_rows() const { return number("n_rows"); }

  // By cell of the fit.
  SharedArray<Index> rows() const { return load<Index>("rows"); }
  RunStart start_from(Model model, const TrainingOptions& options, const LabellingOptions& labelling) const;

 private:
  Index number(const std::string& name) const { return file_.numbers_attribute<Index>(name).at(0); }
  template <class T>
  SharedArray<T> load(const std::string& name) const;
  CellColumns load_columns(const Registry& registry) const;

  const Cluster& cluster_;
  Hdf5Node file_;
  Permutation shuffle_;
};

}  // namespace syncyte
