#pragma once

#include "syncyte/workflows/map.hpp"
#include "training/derived_run.hpp"

namespace syncyte {

// Labels for a query, by the weighted vote of each cell's nearest labelled cells in the reference's latent.
// The search is exact, and takes the reference a slab at a time.
class LabelTransfer {
 public:
  // Refuses a file that does not have this model's latent and the column `key`.
  LabelTransfer(const MapRequest& request, std::string key, const Model& model);

  const std::filesystem::path& path() const { return path_; }
  // Collective over the world. Adds transferred_label and uncertainty.
  void add_to(const RunOutput& output) const;

 private:
  struct Neighbour {
    float distance;
    std::int32_t label;
  };

  bool is_label(const std::optional<Category>& value) const;
  // The slab's labelled cells: their latent, and their labels.
  std::pair<std::vector<float>, std::vector<std::int32_t>> read_slab(Range cells) const;
  // As [query cells, n_neighbours], the nearest first.
  std::vector<Neighbour> search(std::span<const float> query, ThreadTeam& team) const;
  // The label that wins, and the share of the weight that others have.
  static std::pair<std::int32_t, float> vote(std::span<Neighbour> neighbours);

  std::filesystem::path path_;
  std::string key_;
  std::string latent_name_;
  std::vector<std::string> not_labels_;
  Index n_latent_;
  Index n_cells_ = 0;
  Index n_neighbours_ = 0;
  std::vector<Category> labels_;  // sorted
};

}  // namespace syncyte
