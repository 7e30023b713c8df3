#include "network/models/models.hpp"

namespace syncyte {

std::span<const Description> descriptions() {
  // The kinds in their order, and then scANVI, which is scVI with classes.
  static const std::array all{describe_scvi(), describe_linear(), describe_totalvi(), describe_solo(),
                              describe_scanvi()};
  return all;
}

const Description& description_of(const ModelOptions& options) {
  return options.n_classes > 0 ? descriptions().back() : descriptions()[static_cast<int>(options.kind)];
}

}  // namespace syncyte
