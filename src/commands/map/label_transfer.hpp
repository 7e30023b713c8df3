#pragma once

#include "commands/map/map.hpp"
#include "commands/run/derived_run.hpp"

namespace syncyte {

// Labels for a query, by the weighted vote of each cell's nearest labelled cells in the reference's latent.
// The search is exact, and takes the reference a slab at a time.
class LabelTransfer {
 public:
  // Refuses a file that does not have this model's latent and the column `key`.
  LabelTransfer(const MapRequest& request, std::string key, const Model& model, InputWatch& watch,
                Reporter& reporter);

  // Collective over the world. Copies the labelled cells into the scratch folder, once for each node, so that
  // the file need not last as long as the training. Returns what tells this transfer from another.
  std::string take_reference(const DataContext& context);
  // Adds transferred_label and uncertainty.
  void lay_out(const Hdf5Node& root, Index n_cells, Reporter& reporter) const;
  // Collective over the world. Fills them in.
  void add_to(const RunOutput& output) const;

 private:
  struct Neighbour {
    float distance;
    std::int32_t label;
  };

  bool is_label(const std::optional<Category>& value) const;
  // Some labelled cells of the reference.
  struct Slab {
    std::vector<float> latent;
    std::vector<std::int32_t> codes;
  };
  void require_same_space(const Hdf5Node& root, const Model& model, Reporter& reporter) const;
  Slab read_slab(Range cells) const;
  Slab copied_slab(Index number) const;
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
  std::optional<BinaryFile> copy_;
  std::vector<Index> slab_starts_;  // the labelled cells before each slab of the copy, and all
};

}  // namespace syncyte
