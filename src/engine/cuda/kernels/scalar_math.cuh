#pragma once

#include "engine/cuda/kernels/threads.cuh"

// The mathematics that the cpu engine has in vectors, for one number at a time.
namespace syncyte::cuda {

// A thread's vector is one number.
using Vec = float;
#define SYNCYTE_ELEMENTWISE __device__ __forceinline__
SYNCYTE_ELEMENTWISE Vec splat(float value) {
  return value;
}
SYNCYTE_ELEMENTWISE Vec mul_add(Vec a, Vec b, Vec c) {
  return fmaf(a, b, c);
}
SYNCYTE_ELEMENTWISE Vec larger(Vec a, Vec b) {
  return a > b ? a : b;
}
SYNCYTE_ELEMENTWISE Vec smaller(Vec a, Vec b) {
  return a < b ? a : b;
}
SYNCYTE_ELEMENTWISE Vec minus_abs(Vec x) {
  return -fabsf(x);
}
SYNCYTE_ELEMENTWISE Vec if_negative(Vec x, Vec yes, Vec no) {
  return x < 0 ? yes : no;
}
SYNCYTE_ELEMENTWISE Vec exp_bounded(Vec x) {
  return expf(larger(-87, x));
}
SYNCYTE_ELEMENTWISE Vec log_normal(Vec x) {
  return logf(x);
}

#include "engine/likelihood_terms-inl.hpp"

}  // namespace syncyte::cuda
