#pragma once

#include "latent_encoder.hpp"
#include "training_data.hpp"

namespace syncyte {

struct LatentJob {
  const std::filesystem::path& path;
  const std::filesystem::path& scratch;
  const Dataset& dataset;
  const TrainingData& data;
  LatentEncoder& encoder;
};

// Writes latent.h5ad. Collective over the world. The first rank lays the file out and copies obs into it;
// then every rank fills in its own rows, so that none ever holds more than a buffer of them.
void write_latent_file(const LatentJob& job, const Communicator& ranks, Reporter& reporter);

}  // namespace syncyte
