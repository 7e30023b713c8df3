#include "shared_options.hpp"

namespace syncyte::cli {

void add_data_options(OptionSet& set, DataOptions& data) {
  set.heading("Data");
  set.add("layer", data.layer, "NAME", "take the counts from this layer, not from X");
  set.add("use-raw", data.use_raw, "", "take the counts and the genes from raw");
  set.add("batch-key", data.batch_key, "COLUMN", "the column of obs with each cell's batch");
  set.add("labels-key", data.labels_key, "COLUMN", "the column with labels, for gene-label dispersion");
  set.add("size-factor-key", data.size_factor_key, "COLUMN", "a column to use in place of the library size");
  set.add("categorical-covariate-keys", data.categorical_covariate_keys, "A,B",
          "more groupings to correct for");
  set.add("continuous-covariate-keys", data.continuous_covariate_keys, "A,B",
          "numbers to correct for; they are not scaled");
  set.add("gene-mask", data.gene_mask, "COLUMN",
          "keep the genes marked True in this column of var, such as highly_variable");
  set.add("allow-non-counts", data.allow_non_counts, "", "go on even if the values look normalised");
}

}  // namespace syncyte::cli
