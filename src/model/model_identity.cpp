#include <map>

#include "io/bytes/digest.hpp"
#include "io/tables/table.hpp"
#include "model/model.hpp"
#include "network/description.hpp"

namespace syncyte {
namespace {

void add_tensors(Digest& digest, const Model& model, std::string_view prefix) {
  std::map<std::string_view, std::span<const float>> by_name;
  for (const Tensor& tensor : model.tensors) {
    if (tensor.name.starts_with(prefix)) by_name[tensor.name] = tensor.values;
  }
  for (const auto& [name, values] : by_name) digest.add(name).add(values);
}

}  // namespace

std::string model_identity(const Model& model) {
  Digest digest;
  // An option at its default adds nothing, so that a new one leaves older models as they are.
  const auto spell = [](const ModelOptions& options) {
    std::vector<std::string> texts;
    for_each_option(options, [&]<class T>(const char* name, const T& value) {
      if constexpr (NamedEnum<T>) {
        texts.push_back(fmt::format("{}={}", name, name_of(value)));
      } else {
        texts.push_back(fmt::format("{}={}", name, value));
      }
    });
    return texts;
  };
  const std::vector<std::string> usual = spell({.kind = model.options.kind});
  for (std::size_t i = 0; const std::string& option : spell(model.options)) {
    if (option != usual[i++]) digest.add(option);
  }
  model.options.classifier.for_each(
      [&](const char* name, const auto& value) { digest.add(fmt::format("classifier_{}={}", name, value)); });
  for (const std::string& gene : model.registry.genes) digest.add(gene);
  for (const std::string& protein : model.registry.proteins.names) digest.add(protein);
  for (const CategoricalColumn& column : model.registry.categorical) {
    digest.add(column.categories.size());
    for (const Category& category : column.categories) digest.add(to_text(category));
  }
  add_tensors(digest, model, "");
  return in_hex(digest.value());
}

std::string latent_space_identity(const Model& model) {
  Digest digest;
  add_tensors(digest, model, description_of(model.options).latent_axes);
  return in_hex(digest.value());
}

}  // namespace syncyte
