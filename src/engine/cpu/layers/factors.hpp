#pragma once

#include "engine/cpu/kernels/dense_products.hpp"
#include "engine/precision.hpp"

// The factors of a dense product, in the form that its precision takes. In fp32 most are the caller's own
// arrays, which must then outlast the product.
namespace syncyte::cpu {

class LeftFactor {
 public:
  // The sizes are those of the array in memory, whether or not it is seen transposed.
  LeftFactor(Precision precision, Index most_rows, Index most_columns);

  // `first_row` is where the rows go in this one's room, so that threads can each fill a part. It is even for
  // a transposed view.
  DenseView take(DenseView a, Index first_row = 0);
  // What `take` gave for the same arguments.
  DenseView taken(DenseView a, Index first_row = 0) const;

 private:
  bool is_paired_;
  DenseRows pairs_;
};

class RightFactor {
 public:
  // It has room for a factor of up to these sizes, either way round.
  RightFactor(Precision precision, Index most_rows, Index most_columns);

  void take(ConstPanel b, Index rows, Index columns);
  // The factor is `b`'s transpose.
  void take_transposed(ConstPanel b, Index rows, Index columns);

  // out = start + left * this, as in Product. `left` is from a LeftFactor of the same precision.
  void multiply(DenseView left, ConstPanel start, Panel out, const Lookahead& ahead = {},
                const std::int32_t* start_rows = nullptr) const;

 private:
  bool is_paired_;
  AlignedVector<float> room_, untransposed_;
  ConstPanel factor_;
  Index columns_ = 0;
};

}  // namespace syncyte::cpu
