#include "network/models/models.hpp"

namespace syncyte {

std::span<const Description> descriptions() {
  static const std::array all{describe_scanvi(), describe_scvi()};
  return all;
}

const Description& description_of(const ModelOptions& options) {
  return descriptions()[options.n_classes > 0 ? 0 : 1];
}

}  // namespace syncyte
