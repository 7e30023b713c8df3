#include "network/model_options.hpp"

#include "core/error.hpp"

namespace syncyte {

void check(const ModelOptions& options) {
  require_between("--n-hidden", options.n_hidden, 1, 16'384);
  require_between("--n-latent", options.n_latent, 1, 4'096);
  require_between("--n-layers", options.n_layers, 1, 64);
  require_between("--dropout-rate", options.dropout_rate, 0, 0.99);
  require_between("The number of classes", options.n_classes, 0, max_classes);
}

}  // namespace syncyte
