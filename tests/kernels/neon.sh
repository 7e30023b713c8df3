#!/usr/bin/env bash
# Cross-compiles the cpu engine's kernels for 64-bit Arm, and checks them beside their twins under qemu.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
jobs/setup.sh fetch
jobs/setup.sh arm

# Highway and fmt are used as headers alone. With one target, NEON, all that Highway's library would do is to name it.
out=build/neon
mkdir -p "$out/include"
ln -sfn "$PWD/.deps/build/include/hwy" "$PWD/.deps/build/include/fmt" "$out/include"
compiler=$PWD/.deps/arm/bin/aarch64-conda-linux-gnu-g++
flags=(-std=c++20 -O2 -fno-math-errno -fopenmp-simd -Wno-psabi -Isrc -Itests -isystem "$out/include"
  -DFMT_HEADER_ONLY -DHWY_COMPILE_ONLY_STATIC -DHWY_HEADER_ONLY -DSYNCYTE_SIMD_TARGETS=HWY_NEON_WITHOUT_AES)
sources=(src/engine/cpu/kernels/*.cpp src/optimizer/adam.cpp src/core/{random,text}.cpp tests/kernels/{trial,cpu/*}.cpp)
objects=()
for source in "${sources[@]}"; do objects+=("$out/${source//\//-}.o"); done
for i in "${!sources[@]}"; do printf '%s\0-o\0%s\0' "${sources[i]}" "${objects[i]}"; done |
  xargs -0 -n 3 -P "$(nproc)" "$compiler" "${flags[@]}" -c
"$compiler" "${flags[@]}" -static "${objects[@]}" -x c++ - -o "$out/cpu_kernels" <<'END'
#include <hwy/targets.h>
int64_t hwy::SupportedTargets() { return HWY_STATIC_TARGET; }
void hwy::DisableTargets(int64_t) {}
END
exec .deps/arm/bin/qemu-execve-aarch64 "$out/cpu_kernels" "$@"
