#include "model/scvi/scvi_options.hpp"

#include <map>
#include <set>

#include "core/text.hpp"

namespace syncyte {
namespace {

using pickle::Object;
using pickle::ValueReader;

// A function, or a module made from a class, such as torch.nn.Softplus(); torch.exp is fetched by getattr.
VarActivation activation_from(const Object& function) {
  const Object& named = function.is_call_of("getattr") ? function.argument(1) : function;
  const std::string name =
      lower_case((named.callee != nullptr ? named.callee->text : named.text).substr(0, 20));
  const Object& beta = (function.state != nullptr ? *function.state : function)["beta"];
  if (function.is_none() || name == "exp") return VarActivation::exp;
  if (name == "softplus" && (beta.is_none() || beta.real == 1 || beta.integer == 1))
    return VarActivation::softplus;
  refuse("its var_activation is neither exp nor softplus");
}

template <class T>
void set_from_python(std::string_view name, const Object& object, ValueReader& reader, T& option) {
  if constexpr (std::is_same_v<T, VarActivation>) {
    option = activation_from(object);
  } else {
    const std::string text = reader.text(object);
    if constexpr (std::is_same_v<T, Stacks>) {
      // scvi-tools looks for three of the names, and takes anything else, even True, for "none".
      return void(option = from_name<T>(text).value_or(Stacks::none));
    } else if constexpr (NamedEnum<T>) {
      if (const auto value = from_name<T>(text)) return void(option = *value);
    } else if constexpr (std::is_same_v<T, bool>) {
      if (text == "True" || text == "False" || text == "1" || text == "0")
        return void(option = text == "True" || text == "1");
    } else {
      if (const auto value = parse_number(text); value && std::abs(*value) < 1e9)
        return void(option = static_cast<T>(*value));
    }
    refuse("it was made with {}={}, which syncyte does not have", name, in_quotes(text.substr(0, 40)));
  }
}

std::optional<double> number_from(const Object& object, ValueReader& reader) {
  const std::string text = reader.text(object);
  if (text == "True" || text == "False") return text == "True" ? 1 : 0;
  return parse_number(text);
}

// Whether an argument that syncyte lacks leaves the mathematics as it is.
bool is_harmless(std::string_view name, const Object& value, ValueReader& reader) {
  static const std::set<std::string_view> always{"adata",
                                                 "registry",
                                                 "datamodule",
                                                 "unlabeled_category",
                                                 "pretrained_model",
                                                 "use_cuda",
                                                 "use_gpu",
                                                 "extra_payload_autotune",
                                                 "labels_groups",
                                                 "empirical_protein_background_prior",
                                                 "library_log_means",
                                                 "library_log_vars"};
  // Those that are so at one value. A dot leads into a dictionary of arguments.
  static const std::map<std::string, double, std::less<>> neutral{
      {"log_variational", 1},
      {"use_labels_groups", 0},
      {"batch_embedding_kwargs.embedding_dim", embedding_width},
      {"extra_encoder_kwargs.var_eps", 1e-4}};
  const auto is_neutral = [&](std::string_view path, const Object& given) {
    const auto found = neutral.find(path);
    return found != neutral.end() && number_from(given, reader) == found->second;
  };
  if (neutral.contains(name)) return is_neutral(name, value);
  if (always.contains(name) || value.is_none()) return true;
  bool all = value.kind == Object::Kind::dictionary;
  value.for_each_entry([&](const Object& key, const Object& inner) {
    all = all && is_neutral(fmt::format("{}.{}", name, key.text), inner);
  });
  return all;
}

void read_classifier(const Object& parameters, ValueReader& reader, ModelOptions& options) {
  const std::map<std::string_view, double> usual{{"n_layers", options.n_layers},
                                                 {"n_hidden", options.n_hidden},
                                                 {"dropout_rate", options.dropout_rate},
                                                 {"logits", 1}};
  std::map<std::string_view, double> given = usual;
  if (options.linear_classifier) given["n_layers"] = given["n_hidden"] = 0;
  parameters.for_each_entry([&](const Object& key, const Object& value) {
    given[key.text] = number_from(value, reader).value_or(NAN);
  });
  options.linear_classifier = given["n_layers"] == 0 || given["n_hidden"] == 0;
  ClassifierShape::fields(options.classifier, [&]<class T>(const char* name, std::optional<T>& own) {
    if (!(std::abs(given[name]) < 1e9)) return;
    if (!options.linear_classifier && given[name] != usual.at(name)) own = static_cast<T>(given[name]);
    given[name] = usual.at(name);
  });
  if (given != usual || parameters.kind != Object::Kind::dictionary) refuse_option("classifier_parameters");
}

}  // namespace

void refuse_option(std::string_view name) {
  refuse("it was made with {}, which syncyte does not have", in_quotes(name.substr(0, 40)));
}

// The arguments are in groups, or in the oldest models at the top. A pickle may nest them without end.
ModelOptions options_from(const Object& init_params, const Description& model, ValueReader& reader) {
  constexpr std::size_t most_groups = 16;
  if (init_params.is_none()) refuse("it lacks the arguments that it was made with");
  ModelOptions options = model.defaults;
  const Object* classifier = nullptr;
  std::vector<const Object*> groups{&init_params};
  for (std::size_t i = 0; i < groups.size(); ++i) {
    groups[i]->for_each_entry([&](const Object& key, const Object& value) {
      const std::string_view name = key.text;
      if (name == "kwargs" || name == "non_kwargs" || name == "model_kwargs" || name == model.keyword_group) {
        if (groups.size() == most_groups) refuse("its arguments are nested too deep");
        return groups.push_back(&value);
      }
      if (name == "classifier_parameters" && !value.is_none()) return void(classifier = &value);
      if (const auto fixed = model.fixed_arguments.find(name); fixed != model.fixed_arguments.end()) {
        if (number_from(value, reader) != fixed->second) refuse_option(name);
        return;
      }
      bool is_known = false;
      const auto offer = [&](std::string_view known, auto& option) {
        if (name != model.scvi_name(known)) return;
        set_from_python(name, value, reader, option);
        is_known = true;
      };
      for_each_option(options, offer);
      offer("linear_classifier", options.linear_classifier);
      if (!is_known && !is_harmless(name, value, reader)) refuse_option(name);
    });
  }
  if (classifier != nullptr) read_classifier(*classifier, reader, options);
  return options;
}

}  // namespace syncyte
