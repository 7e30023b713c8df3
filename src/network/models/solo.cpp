// scvi.external.SOLO: Bernstein et al. (2020). It is a classifier that tells doublets from a cell's features,
// which are its latent and the logarithm of its library size.
#include "network/models/models.hpp"

namespace syncyte {
namespace {

void build_solo(Planner& net) {
  net.classify({stack_of(Stacks::encoder, "classifier.0", net.options()),
                {"classifier.1"},
                net.data().n_categories[label_column]});
}

}  // namespace

Description describe_solo() {
  return {.title = "SOLO",
          .build = build_solo,
          .defaults = {.kind = ModelKind::solo},
          .scvi_class = "SOLO",
          .keywords = {"n_hidden", "n_layers", "dropout_rate"},
          .keyword_group = "classifier_kwargs"};
}

}  // namespace syncyte
