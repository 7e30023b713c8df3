#pragma once

#include "engine/cpu/layers/counts_by_gene.hpp"
#include "engine/cpu/layers/dense_layer.hpp"

namespace syncyte::cpu {

// The genes' part of the encoder's first layer. In training a thread keeps to its own genes, so that their
// weights, which change at every step, never pass between cores. Otherwise it takes its own cells.
class GeneLayer {
 public:
  // `divides_by_mean` is as in op::EncodeGenes.
  GeneLayer(const Matrix& matrix, bool divides_by_mean, const Capacity& capacity, CountsByGene& counts);

  // Adds the product of ln(1 + counts) and the weights to the worker's own cells of `output`. May have a
  // barrier.
  void forward(const Worker& worker, Activations& output);
  // Needs every thread to have written its cells of `output_gradient`.
  void deliver_gradient(const Worker& worker, Activations& output_gradient);

 private:
  struct Share {
    Range genes;
    AlignedVector<float> log_counts;                 // as they are sorted
    AlignedVector<std::int32_t> run_begin, run_end;  // by cell: its entries in a run of genes
    Activations sums;                                // over these genes, for all cells
    std::vector<float> factors;  // by cell, of its counts; none if they are taken as they are
  };

  void add_by_cell(const Worker& worker, Activations& output);
  void add_by_gene(const Worker& worker, Activations& output);
  void sort_logarithms(const Worker& worker);

  Matrix matrix_;
  CountsByGene& counts_;
  AlignedVector<float> log_counts_;  // in the block's order
  std::vector<Share> shares_;        // by thread
};

}  // namespace syncyte::cpu
