#pragma once

// Plain loops are compiled for the oldest processors, which on x86 have vectors of four floats.
namespace syncyte::cpu {

// False also if use_simd_target has chosen an older instruction set.
bool may_use_avx2();

#ifdef __x86_64__
template <class Loops>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Loops& loops) {
  loops();
}
#endif

// Runs a second copy of `loops`, with all that it can inline, where the processor has wider vectors.
template <class Loops>
void with_wide_loops(const Loops& loops) {
#ifdef __x86_64__
  if (may_use_avx2()) return run_with_avx2(loops);
#endif
  loops();
}

}  // namespace syncyte::cpu
