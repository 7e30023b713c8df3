#pragma once

#include "engine/cpu/layers/dense_activation.hpp"
#include "engine/cpu/layers/factors.hpp"

namespace syncyte::cpu {

// A small network, which is a stack and a head, on a row for each cell or for each cell and class. A
// thread takes the rows of its own cells, a tile at a time. There may be tens of thousands of rows, so only
// the output of each linear map is kept, and the rest is computed again on the way back.
class DenseStack {
 public:
  DenseStack(const Encoder& part, const Capacity& capacity, StackRows rows = {});

  float* input(Index row) { return input_.row(row); }
  // The caller replaces it by its gradient before `backward`.
  float* output(Index row) { return maps_.back().output.row(row); }
  float* input_gradient(Index row) { return input_gradient_.row(row); }

  // Both have barriers.
  void forward(const Worker& worker);
  void backward(const Worker& worker);
  // Needs every thread to be through `backward`.
  void deliver_gradient(const Worker& worker);

 private:
  // A thread's, for one map.
  struct Factors {
    LeftFactor left;
    RightFactor weights, gradient;
  };
  struct Map {
    Linear linear;
    bool is_frozen;
    DenseRows output;
    std::vector<Factors> factors;  // by thread
  };
  struct Share {
    // Of the map in hand, with its panels side by side, and the bias added to each class's row.
    DenseRows weights;
    DenseRows input_gradient;       // a tile
    AlignedVector<float> gradient;  // of this thread's rows, laid out as the weights are
  };

  // Null if the map takes no class.
  const std::int32_t* classes_of(const Linear& linear, Range tile) const;
  DenseView input_of(const Worker& worker, std::size_t map, Range tile, bool is_first_visit);
  ConstPanel join_panels(const Worker& worker, const Linear& linear);
  void map_forward(const Worker& worker, Map& map, DenseView input, Range tile) const;
  void add_weight_gradient(const Worker& worker, Map& map, DenseView input, DenseRows& gradient, Range tile);

  StackRows rows_;
  Range weights_;
  std::vector<Map> maps_;                     // the head is the last
  std::vector<DenseActivation> activations_;  // after each of the others
  DenseRows input_, input_gradient_, hidden_gradient_;
  std::vector<Share> shares_;  // by thread
};

}  // namespace syncyte::cpu
