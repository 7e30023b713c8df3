#pragma once

#include "commands/map/map.hpp"
#include "commands/run/derived_run.hpp"
#include "graph/base/crew.hpp"

namespace syncyte {

// The cells of --reference-latent.
class ReferenceCells {
 public:
  // Refuses a file that does not have this model's latent and the column `key`.
  ReferenceCells(const MapRequest& request, std::string key, const Model& model, InputWatch& watch,
                 Reporter& reporter);

  // Collective over the world. The first rank copies the cells into the scratch folder, so that the file need
  // not last as long as the training. Returns the digests of the labelled cells, and of all that it copied.
  std::array<std::string, 2> take(const DataContext& context);

  const std::filesystem::path& path() const { return path_; }
  const std::string& key() const { return key_; }
  Index size() const { return n_cells_; }
  Index width() const { return n_latent_; }
  Index n_labelled() const { return n_labelled_; }
  std::span<const Category> labels() const { return labels_; }
  bool has_umap() const { return has_umap_; }

  // Each is collective over the crew of the first node.
  SharedArray<float> latent(Range cells, Crew& crew) const;
  SharedArray<float> latent_of(std::span<const Index> cells, Crew& crew) const;
  SharedArray<std::int32_t> codes(Crew& crew) const;  // -1 for a cell that has no label
  SharedArray<PlanePoint> umap(Crew& crew) const;

 private:
  bool is_label(const std::optional<Category>& value) const;
  void require_same_space(const Hdf5Node& root, const Model& model, Reporter& reporter) const;
  std::vector<std::int32_t> read_codes(const Column& column, Range cells) const;
  void copy_cells(const Hdf5Node& root, Digest& labelled, Digest& all) const;
  bool copy_umap(const Hdf5Node& root, Digest& all) const;
  template <class T>
  SharedArray<T> copied(Index start, Index size, Crew& crew) const;
  // The copy has the latent, then the codes, then the UMAP.
  Index codes_start() const { return 4 * n_cells_ * n_latent_; }
  Index umap_start() const { return codes_start() + 4 * n_cells_; }

  std::filesystem::path path_;
  std::string key_;
  std::string latent_name_;
  std::vector<std::string> not_labels_;
  Index n_latent_;
  Index n_cells_ = 0;
  Index n_labelled_ = 0;
  bool has_umap_ = false;
  std::vector<Category> labels_;  // sorted
  std::optional<BinaryFile> copy_;
};

}  // namespace syncyte
