#include "job/identities.hpp"

#include "io/write/h5ad_writer.hpp"

namespace syncyte {

void record_identities(const std::filesystem::path& path, const Identities& identities) {
  Hdf5Node root = Hdf5Node::open_for_update(path);
  {
    const Hdf5Node own =
        add_dictionary(root.has("uns") ? root["uns"] : add_dictionary(root, "uns"), "syncyte");
    for (const auto& [name, value] : {std::pair{"data_identity", &identities.data},
                                      {"model_identity", &identities.model},
                                      {"latent_space_identity", &identities.latent_space}}) {
      if (!value->empty()) add_entry(own, name, *value);
    }
  }
  root.close();
}

std::string recorded_latent_space(const Hdf5Node& root) {
  const std::string place = std::string("uns/") + latent_space_record;
  if (!root.has("uns") || !root.has("uns/syncyte") || !root.has(place)) return "";
  const Hdf5Node text = root[place];
  return text.is_group() || !text.shape().empty() ? "" : text.read_texts({0, 1})[0];
}

}  // namespace syncyte
