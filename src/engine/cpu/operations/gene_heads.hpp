#pragma once

#include "engine/cpu/layers/dispersion_table.hpp"
#include "engine/cpu/layers/head_norm.hpp"
#include "engine/cpu/layers/map_products.hpp"
#include "engine/cpu/layers/softmax.hpp"
#include "engine/cpu/operations/draws.hpp"

namespace syncyte::cpu {

// op::ScoreCounts: most of a step's work. A thread takes its genes a panel at a time through forward product,
// likelihood, backward products and update, while the panel is in its cache. Only softmax breaks that into
// three sweeps.
class GeneHeads final : public Step {
 public:
  GeneHeads(const op::ScoreCounts& spec, const Capacity& capacity, CountsByGene& counts,
            LibraryDraw* library);

  LayerInput& input() { return input_; }

  // Adds minus the log likelihood of the worker's genes. With a gradient it also runs backwards: it delivers
  // the heads', and leaves that of the worker's cells in input() and with the library. Has barriers.
  void forward(const Turn& turn, LossTerms& terms) override;

 private:
  // A group of cells against one of a thread's panels.
  struct Tile {
    Index panel;
    Index own_panel;  // its place among the thread's `panels`
    Index group;
    Range cells;
    Range genes;
  };

  // A thread's part of a head.
  struct Head {
    Matrix matrix;
    AlignedVector<float> gradient;  // of a panel
    std::optional<HeadNorm> norm;
  };

  struct Share {
    Range genes;
    std::vector<Index> panels;  // those of them that the pass takes
    MapProducts products;
    AlignedVector<float> input_gradients;  // from this thread's genes
    DispersionTable dispersions;
    NonzeroScratch nonzeros;
    AlignedVector<float> mu, slopes, pi;  // tiles
    Head scale;
    std::optional<Head> dropout, dispersion;
  };

  void list_panels(const Worker& worker);
  template <class Visit>
  void for_each_tile(const Worker& worker, const Visit& visit) const;
  const float* next_weights(const Worker& worker, const Head& head, const Tile& tile) const;
  // Meanwhile these fetch the `wanted` tiles into the cache.
  void head_forward(const Worker& worker, Head& head, const Tile& tile, float* output,
                    const SoftmaxShare::Tiles& wanted = {});
  void head_backward(const Worker& worker, Head& head, const Tile& tile, const float* output_gradient,
                     const SoftmaxShare::Tiles& wanted = {});
  void product_backward(const Worker& worker, Head& head, const Tile& tile, const float* output_gradient,
                        const SoftmaxShare::Tiles& wanted);
  double score(const Worker& worker, const Tile& tile);
  void collect_gradients(const Worker& worker);

  Likelihood likelihood_;
  Index n_genes_;
  bool is_frozen_;  // every head
  CountsByGene& counts_;
  LibraryDraw* library_;  // or null
  LayerInput input_;
  std::vector<Share> shares_;          // by thread
  std::vector<SoftmaxShare> softmax_;  // by thread; none with a size factor
};

}  // namespace syncyte::cpu
