#pragma once

#include <string>
#include <vector>

namespace syncyte {

// Which counts and columns of a file to use. Empty means not given.
struct DataOptions {
  std::string layer;
  bool use_raw = false;
  std::string batch_key;
  std::string labels_key;
  std::string size_factor_key;
  std::vector<std::string> categorical_covariate_keys;
  std::vector<std::string> continuous_covariate_keys;
  std::string gene_mask;
  bool allow_non_counts = false;

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("layer", self.layer);
    visit("use_raw", self.use_raw);
    visit("batch_key", self.batch_key);
    visit("labels_key", self.labels_key);
    visit("size_factor_key", self.size_factor_key);
    visit("categorical_covariate_keys", self.categorical_covariate_keys);
    visit("continuous_covariate_keys", self.continuous_covariate_keys);
    visit("gene_mask", self.gene_mask);
    visit("allow_non_counts", self.allow_non_counts);
  }
};

}  // namespace syncyte
