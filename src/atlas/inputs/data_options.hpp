#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/enum_names.hpp"
#include "core/protein_place.hpp"
#include "core/range.hpp"

namespace syncyte {

// Of several inputs' genes: those that all have, or those that any has.
enum class Join : std::uint8_t { inner, outer };
constexpr auto names_of(Join /*tag*/) {
  return std::array{"inner", "outer"};
}

// How the batches' rankings of genes are combined, by scanpy's names.
enum class HvgFlavor : std::uint8_t { seurat_v3, seurat_v3_paper };
constexpr auto names_of(HvgFlavor /*tag*/) {
  return std::array{"seurat_v3", "seurat_v3_paper"};
}

// The median absolute deviations past which a cell is an outlier.
inline constexpr double default_mads = 5;

// The labels of a stored model or run, which the data's must match. Those of the first release were made by
// other rules: the names in `source` depended on one another, and a table's 0.50 became the number 0.5.
struct KnownLabels {
  std::map<std::string, std::string> sources;  // as in the model's Registry
  std::vector<std::string> of_sources;         // the labels of its keys that have `source`
  std::vector<std::string> numeric_keys;       // whose labels it has as real numbers
  bool follow_former_rules = false;            // all of them
};

// Which counts, columns, cells and genes of the inputs to use. Empty means not given.
struct DataOptions {
  std::string layer;
  bool use_raw = false;
  std::string modality;
  std::string genome;
  std::string genes_in;
  Join join = Join::inner;
  std::string obs;
  std::string batch_key;  // a column, or several with commas between
  std::string labels_key;
  std::string size_factor_key;
  std::vector<std::string> categorical_covariate_keys;
  std::vector<std::string> continuous_covariate_keys;
  bool allow_non_counts = false;

  std::string cells;
  std::string train_cells;
  std::optional<Index> min_genes;
  std::optional<double> min_counts;

  std::string gene_key;  // likewise; an input uses the first that it has
  std::string gene_mask;
  std::string gene_list;
  std::string include_genes;
  std::string exclude_genes;
  std::optional<Index> n_top_genes;
  std::string hvg_batch_key;
  double span = 0.3;  // as in scanpy

  // The rest are set by commands, not by users.

  // A model's genes. If there are any, they are the genes, in this order, and no option may choose others.
  std::vector<std::string> model_genes;
  // The layer that it was trained on. Unless a matrix is given, an input that has this layer uses it.
  std::string model_layer;
  // For describing an input: its values may be anything, and its genes need not match the others'.
  bool only_describes = false;

  // Users give this one: what goes between a cell's name and that of its input.
  std::string index_unique;

  // Whether the model was trained on raw.X, which an input that has one then uses.
  bool model_uses_raw = false;
  // The command's own key, if it groups the cells.
  std::string groupby;
  KnownLabels known;
  // For a command whose result is the ranking of genes.
  bool digests_ranked_counts = false;
  // For one that can work from the posteriors of a minified input.
  bool takes_minified = false;

  // Users give this one too: that of the text files, as iconv names it.
  std::string encoding;

  // For a command that needs neither the counts nor the genes. It sets `only_describes` too.
  bool ignores_counts = false;

  // Users give the first. Commands say whether the model has proteins, and which if it is trained.
  ProteinPlace proteins;
  bool takes_proteins = false;
  std::vector<std::string> model_proteins;

  // Users give these.
  std::vector<std::string> more_obs;  // the tables after `obs`
  bool listed_only = false;
  std::optional<Index> max_genes;
  std::optional<double> max_counts;
  std::vector<std::string> qc_vars;
  std::string sample_key;
  std::optional<Index> min_cells;
  HvgFlavor hvg_flavor = HvgFlavor::seurat_v3;
  // Users give these to some commands.
  std::optional<Index> sample;
  std::string stratify;
  Index sample_seed = 0;
  // The command's own key, if it repeats its work in parts of the cells.
  std::string within;
  // Options and their keys, which are only checked.
  std::vector<std::pair<std::string, std::string>> later_keys;

  std::vector<std::string> obs_tables() const {
    std::vector<std::string> tables = more_obs;
    if (!obs.empty()) tables.insert(tables.begin(), obs);
    return tables;
  }
  bool limits_cells() const { return min_genes || min_counts || max_genes || max_counts; }
  bool chooses_genes() const {
    return n_top_genes || min_cells || !(gene_mask + gene_list + include_genes + exclude_genes).empty();
  }

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("layer", self.layer);
    visit("use_raw", self.use_raw);
    visit("modality", self.modality);
    visit("genome", self.genome);
    visit("genes_in", self.genes_in);
    visit("join", self.join);
    visit("obs", self.obs);
    visit("more_obs", self.more_obs);
    visit("listed_only", self.listed_only);
    visit("batch_key", self.batch_key);
    visit("labels_key", self.labels_key);
    visit("size_factor_key", self.size_factor_key);
    visit("categorical_covariate_keys", self.categorical_covariate_keys);
    visit("continuous_covariate_keys", self.continuous_covariate_keys);
    visit("allow_non_counts", self.allow_non_counts);
    visit("cells", self.cells);
    visit("train_cells", self.train_cells);
    visit("min_genes", self.min_genes);
    visit("min_counts", self.min_counts);
    visit("max_genes", self.max_genes);
    visit("max_counts", self.max_counts);
    visit("qc_vars", self.qc_vars);
    visit("sample_key", self.sample_key);
    visit("min_cells", self.min_cells);
    visit("gene_key", self.gene_key);
    visit("gene_mask", self.gene_mask);
    visit("gene_list", self.gene_list);
    visit("include_genes", self.include_genes);
    visit("exclude_genes", self.exclude_genes);
    visit("n_top_genes", self.n_top_genes);
    visit("hvg_batch_key", self.hvg_batch_key);
    visit("hvg_flavor", self.hvg_flavor);
    visit("span", self.span);
    visit("index_unique", self.index_unique);
    visit("encoding", self.encoding);
    ProteinPlace::fields(self.proteins, visit);
  }
};

// The keys whose values are labels. Each may be several columns.
inline std::vector<std::string> label_keys(const DataOptions& options) {
  std::vector<std::string> keys = options.categorical_covariate_keys;
  keys.insert(keys.end(), {options.batch_key, options.labels_key, options.hvg_batch_key, options.groupby,
                           options.sample_key, options.stratify, options.within});
  for (const auto& [option, key] : options.later_keys) {
    if (option != "--continuous-covariate-keys") keys.push_back(key);
  }
  std::erase(keys, "");
  return keys;
}

}  // namespace syncyte
