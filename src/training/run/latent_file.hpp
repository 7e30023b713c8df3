#pragma once

#include "inference/latent_encoder.hpp"
#include "model/model.hpp"
#include "training/data/atlas_view.hpp"

namespace syncyte {

struct LatentJob {
  const std::filesystem::path& path;
  const std::filesystem::path& scratch;
  const ModelOptions& options;
  const AtlasView& view;
  LatentEncoder& encoder;
};

// latent.h5ad. Before the training, the first rank lays the file out and copies obs into it. Afterwards every
// rank fills in its own rows, so that none ever holds more than a buffer of them. That is collective over the
// world.
void lay_out_latent_file(const Hdf5Node& root, const Dataset& dataset, const ModelOptions& options,
                         Reporter& reporter);
void fill_latent_file(const LatentJob& job, const Communicator& ranks, Reporter& reporter);

// Adds varm to the closed file, if the model has anything for it.
void add_gene_arrays(const std::filesystem::path& path, const Model& model);

}  // namespace syncyte
