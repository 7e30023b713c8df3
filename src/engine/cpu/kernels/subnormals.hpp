#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace syncyte::cpu {

// Subnormal numbers are far below anything that the model can resolve, and cost some x86 cores a hundred
// cycles an operation. Within this scope they count as zero.
#ifdef __x86_64__
class FlushSubnormals {
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | 0x8040U); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
};
#else
struct FlushSubnormals {};
#endif

}  // namespace syncyte::cpu
