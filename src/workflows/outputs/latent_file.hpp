#pragma once

#include "inference/latent_encoder.hpp"
#include "training/training_data.hpp"

namespace syncyte {

struct LatentJob {
  const std::filesystem::path& path;
  const std::filesystem::path& scratch;
  const Dataset& dataset;
  const TrainingData& data;
  LatentEncoder& encoder;
};

// latent.h5ad, in two calls that are collective over the world. The first rank lays the file out and copies
// obs into it; then every rank fills in its own rows, so that none ever holds more than a buffer of them.
void start_latent_file(const std::filesystem::path& path, const Dataset& dataset, Index n_latent,
                       const Communicator& ranks, Reporter& reporter);
void fill_latent_file(const LatentJob& job, const Communicator& ranks, Reporter& reporter);

}  // namespace syncyte
