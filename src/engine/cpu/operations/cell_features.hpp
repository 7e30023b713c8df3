#pragma once

#include "engine/cpu/layers/layer_input.hpp"

// The real inputs that describe a cell: its continuous covariates, then its batch's embedding.
namespace syncyte::cpu {

void write_cell_features(const Worker& worker, Index cell, float* features);

// The embedding's gradient, over all the maps that take the features.
class EmbeddingGradient {
 public:
  explicit EmbeddingGradient(const Matrix& embedding);

  // The features are the inputs from `first_feature` on.
  void add_user(LayerInput& input, Index first_feature);
  // Needs every thread to be through the users' backward passes.
  void deliver(const Worker& worker);

 private:
  struct User {
    LayerInput* input;
    Index first_feature;
  };

  Matrix embedding_;
  std::vector<User> users_;
  AlignedVector<float> sums_;
};

}  // namespace syncyte::cpu
