#pragma once

#include <vector>

#include "engine/cuda/kernels/kernels.hpp"

namespace syncyte::cuda {

// The parts of a linear map, in an array that is shaped as the weights.
struct MapGrids {
  Grid inputs;  // a row for each gene and each other real input; then zeros, up to a whole vector of rows
  float* bias = nullptr;
  Grid one_hots;
};

// The heads of the genes as one map, whose columns start with those of the scale head.
Linear joined_heads(const op::ScoreCounts& counts);

// Where the weights lie on the GPU. A matrix is row-major there, the heads of the genes are side by side in
// one matrix, and a map's bias starts after a whole vector of rows; so every size of every product is
// aligned.
class WeightOrder {
 public:
  explicit WeightOrder(const NetworkPlan& plan);

  Index size() const { return size_; }
  std::span<const MatrixOrder> matrices() const { return matrices_; }

  // Where the matrix's first weight is.
  Index place_of(const Matrix& matrix) const;
  Grid grid(float* array, const Matrix& matrix) const;
  MapGrids grids(float* array, const Linear& linear) const;

  // Calls visit(on the host, on the GPU) with the start of each row of each panel.
  template <class Visit>
  void for_each_line(const Visit& visit) const {
    for (const MatrixOrder& matrix : matrices_) {
      for (Index row = 0; row < matrix.rows; ++row) {
        for (Index panel = 0; panel < matrix.panels; ++panel)
          visit(matrix.panel_place(row, panel), matrix.row_place(row, panel));
      }
    }
  }

 private:
  const MatrixOrder& holding(const Matrix& matrix) const;

  std::vector<MatrixOrder> matrices_;
  Index size_ = 0;
};

}  // namespace syncyte::cuda
