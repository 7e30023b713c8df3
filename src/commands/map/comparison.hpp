#pragma once

#include "commands/map/reference_search.hpp"

namespace syncyte {

// What the query's cells get from the reference's: a label, a novelty and a place on its UMAP.
class ReferenceComparison {
 public:
  ReferenceComparison(const MapRequest& request, std::string key, const Model& model, InputWatch& watch,
                      Reporter& reporter);

  // Collective over the world. Adds to `of_results` what tells this comparison from another.
  void take_reference(const DataContext& context, Identity& of_results);
  void lay_out(const Hdf5Node& root, Index n_cells, Reporter& reporter) const;
  // Collective over the world. The first node searches, and fills in what `lay_out` added.
  void add_to(const RunOutput& output) const;

 private:
  struct Findings;

  Index room(const Cluster& cluster) const;
  SharedArray<PlanePoint> reference_layout(Crew& crew, Reporter& reporter) const;
  void compare(const RunOutput& output, Index room, Findings& findings, Crew& crew) const;
  void write(const std::filesystem::path& path, const Findings& findings) const;
  std::string picture(const Findings& findings) const;

  const MapRequest& request_;
  ReferenceCells reference_;
  Index n_voters_;
  bool places_cells_ = false;
};

}  // namespace syncyte
