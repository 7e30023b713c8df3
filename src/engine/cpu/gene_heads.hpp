#pragma once

#include "dispersion_table.hpp"
#include "layer_input.hpp"
#include "softmax.hpp"
#include "transposed.hpp"

namespace syncyte::cpu {

// The decoder's output heads and the likelihood: most of a step's work. A thread takes its genes a panel at a
// time through forward product, likelihood, backward products and update, while the panel is in its cache.
// Only softmax breaks that into three sweeps.
class GeneHeads {
 public:
  explicit GeneHeads(const Capacity& capacity);

  LayerInput& input() { return input_; }

  // Returns minus the log likelihood of the worker's genes. With a gradient, it delivers the heads' and
  // leaves that of the worker's cells in input(). Has barriers.
  double run(const Worker& worker, const Transposed& counts);

 private:
  // A group of cells against one of a thread's panels.
  struct Tile {
    Index panel;
    Index own_panel;  // its place among the thread's `panels`
    Index group;
    Range cells;
    Range genes;
  };

  struct Share {
    Range genes;
    std::vector<Index> panels;  // those of them that the pass takes
    Transposed input_by_unit;
    AlignedVector<float> input_gradients;  // from this thread's genes
    DispersionTable dispersions;
    NonzeroScratch nonzeros;
    AlignedVector<float> mu, slopes, pi;                                         // tiles
    AlignedVector<float> scale_gradient, dropout_gradient, dispersion_gradient;  // a panel of each head
  };

  void list_panels(const Worker& worker);
  template <class Visit>
  void for_each_tile(const Worker& worker, const Visit& visit) const;
  const float* next_weights(const Worker& worker, const Linear& head, const Tile& tile) const;
  // Meanwhile these fetch the `wanted` tiles into the cache.
  void forward(const Worker& worker, const Linear& head, const Tile& tile, float* output,
               const SoftmaxShare::Tiles& wanted = {}) const;
  void backward(const Worker& worker, const Linear& head, const Tile& tile, const float* output_gradient,
                AlignedVector<float>& scratch, const SoftmaxShare::Tiles& wanted = {});
  double score(const Worker& worker, const Tile& tile, const Transposed& counts);

  const ParameterLayout& layout_;
  bool is_frozen_;  // the heads train together or not at all
  LayerInput input_;
  std::vector<Share> shares_;          // by thread
  std::vector<SoftmaxShare> softmax_;  // by thread; none with a size factor
};

}  // namespace syncyte::cpu
