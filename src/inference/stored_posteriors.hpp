#pragma once

#include "dataset/dataset.hpp"
#include "inference/evaluators.hpp"
#include "model/model.hpp"

namespace syncyte {

// The names in obsm that a minified file may give this model's posterior means, the newest first.
std::vector<std::string> posterior_mean_keys(const ModelOptions& options);

// The posteriors that minified inputs have in place of counts.
class StoredPosteriors {
 public:
  // Collective over the world. Refuses posteriors that are not this model's, as far as that can be told.
  StoredPosteriors(const Dataset& dataset, const Model& model, const DataContext& context);

  bool any() const { return std::ranges::any_of(dataset_.inputs().list(), &Input::is_minified); }
  // Replaces the posteriors of those cells that are minified, and their `library_sizes` unless that is empty.
  // The cells of such an input must rise. Returns a digest of what it read.
  std::uint64_t replace(std::span<const Index> cells, Evaluators::Posteriors& posteriors,
                        std::span<float> library_sizes = {});

 private:
  struct Arrays {
    CellArray means;
    CellArray variances;
  };

  Arrays open(Index input) const;
  std::vector<float> read_library_sizes(Index input, Range rows) const;

  const Dataset& dataset_;
  const Model& model_;
  Index open_input_ = -1;
  Arrays arrays_;
};

}  // namespace syncyte
