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
  require_between("The number of classes", options.n_classes, 0, max_classes);

  const Description& model = description_of(options);
  ModelOptions::fields(options, [&]<class T>(std::string name, const T& value) {
    if (model.has_option(name)) return;
    ModelOptions::fields(model.defaults, [&]<class U>(std::string_view other, const U& kept) {
      if constexpr (std::is_same_v<T, U>) {
        if (other != name || kept == value) return;
        std::ranges::replace(name, '_', '-');
        refuse("{} has no option --{}. Leave out that and any --preset, or leave out --model.", model.title,
               name);
      }
    });
  });
  if (model.check != nullptr) model.check(options);
}

}  // namespace syncyte
