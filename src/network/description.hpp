#pragma once

#include <map>
#include <string_view>

#include "network/planner.hpp"
#include "network/tensors.hpp"

namespace syncyte {

// All that tells one model from another. Each is a file in network/models.
struct Description {
  using Names = std::vector<std::string_view>;

  std::string_view title;  // in messages
  void (*build)(Planner&) = nullptr;
  ModelOptions defaults;
  void (*check)(const ModelOptions&) = nullptr;  // refuses values that only other models take
  // What a run keeps in varm: arrays with a row for each gene, made from the trained tensors.
  std::vector<Tensor> (*gene_arrays)(const ModelOptions&, std::span<const Tensor>) = nullptr;
  // The option, as the user would type it, with which only the torch engine can run it.
  std::optional<std::string> (*needs_torch)(const ModelOptions&) = nullptr;
  bool takes_covariates = true;  // besides the batch; and size factors
  bool takes_proteins = false;
  // Whether scvi-tools can go on from it to scANVI, and to scArches.
  bool can_be_annotated = true;
  bool can_be_mapped = true;

  // Where the defaults of its `train` in scvi-tools are not those of scVI's.
  struct Habits {
    Index batch_size = 0;
    double lr = 0;
    double kl_warmup_steps_per_cell = 0;  // it also stops early, and lowers the rate on a plateau
  };
  std::optional<Habits> habits;

  // What scvi-tools calls things.
  std::string_view scvi_class;
  Names arguments;  // the options that its constructor names
  Names keywords;   // those that it passes on. Any option that is in neither must keep its default
  std::string_view keyword_group;
  std::map<std::string_view, std::string_view> renamed;  // options that it has under another name
  std::map<std::string_view, double> fixed_arguments;    // its own, which syncyte has at one value only
  Names idle_tensors;               // prefixes of those that it stores, and may never use
  std::string_view latent_axes;     // the prefix of the tensors that give the latent its axes
  std::string_view latent_key;      // in obsm
  std::string_view posterior_stem;  // in obsm of minified data, before "latent_qzm"

  std::string_view scvi_name(std::string_view option) const {
    return renamed.contains(option) ? renamed.at(option) : option;
  }
  bool has_option(std::string_view name) const {
    return std::ranges::count(arguments, name) + std::ranges::count(keywords, name) > 0;
  }
};

std::span<const Description> descriptions();
const Description& description_of(const ModelOptions& options);

}  // namespace syncyte
