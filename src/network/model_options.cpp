#include "network/model_options.hpp"

#include "core/error.hpp"
#include "network/description.hpp"

namespace syncyte {

ModelOptions defaults_of(ModelKind kind) {
  return description_of({.kind = kind}).defaults;
}

void check(const ModelOptions& options) {
  require_between("--n-hidden", options.n_hidden, 1, 16'384);
  require_between("--n-latent", options.n_latent, 1, 4'096);
  require_between("--n-layers", options.n_layers, 1, 64);
  require_between("--dropout-rate", options.dropout_rate, 0, 0.99);
  require_between("--n-layers-encoder", options.totalvi.n_layers_encoder, 1, 64);
  require_between("--n-layers-decoder", options.totalvi.n_layers_decoder, 1, 64);
  require_between("--dropout-rate-encoder", options.totalvi.dropout_rate_encoder, 0, 0.99);
  require_between("--dropout-rate-decoder", options.totalvi.dropout_rate_decoder, 0, 0.99);
  require_between("The number of classes", options.n_classes, 0, max_classes);
  require_between("The classifier's n_hidden", options.classifier.n_hidden.value_or(1), 1, 16'384);
  require_between("The classifier's n_layers", options.classifier.n_layers.value_or(1), 1, 64);
  require_between("The classifier's dropout_rate", options.classifier.dropout_rate.value_or(0), 0, 0.99);
  for (const auto& [stack, rate] : options.dropout_of_stacks)
    require_between("The dropout rate of " + stack, rate, 0, 0.99);

  const Description& model = description_of(options);
  if (model.check != nullptr) model.check(options);
  const auto for_all = [](const ModelOptions& some, const auto& visit) {
    ModelOptions::fields(some, visit);
    TotalviOptions::fields(some.totalvi, visit);
  };
  for_all(options, [&]<class T>(std::string name, const T& value) {
    if (model.has_option(name)) return;
    for_all(model.defaults, [&]<class U>(std::string_view other, const U& kept) {
      if constexpr (std::is_same_v<T, U>) {
        if (other != name || kept == value) return;
        std::ranges::replace(name, '_', '-');
        if (options.kind == ModelKind::scvi)
          refuse("{} has no option --{}. Leave it out, or give --model totalvi.", model.title, name);
        refuse("{} has no option --{}. Leave out that and any --preset, or leave out --model.", model.title,
               name);
      }
    });
  });
}

}  // namespace syncyte
