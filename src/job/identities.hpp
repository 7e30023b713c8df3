#pragma once

#include "io/containers/hdf5/hdf5.hpp"
#include "model/model.hpp"
#include "store/data_identity.hpp"

namespace syncyte {

// What an output came from. Those of a model are empty if it had none.
struct Identities {
  std::string data;
  std::string model;
  std::string latent_space;

  static Identities of(const DataIdentity& cells, const Model& trained) {
    return {cells.text(), model_identity(trained), latent_space_identity(trained)};
  }
};

// Adds them to a whole h5ad file, as uns["syncyte"].
void record_identities(const std::filesystem::path& path, const Identities& identities);
// Its path in uns.
inline constexpr const char* latent_space_record = "syncyte/latent_space_identity";
// Empty if the file has none.
std::string recorded_latent_space(const Hdf5Node& root);

}  // namespace syncyte
