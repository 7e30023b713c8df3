#!/usr/bin/env bash
# Builds the fuzzers with sanitizers in build-fuzz, and runs each for some seconds: tests/fuzz/run.sh 600 zarr text
# With no names it runs all. An input that fails is left in build-fuzz, and the fuzzer takes it as its argument.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  echo "Usage: tests/fuzz/run.sh SECONDS [NAME...]" >&2
  exit 2
fi
names=("${@:2}")
if [[ $# -eq 1 ]]; then
  for source in tests/fuzz/*_fuzz.cpp; do names+=("$(basename "$source" _fuzz.cpp)"); done
fi

build=${SYNCYTE_FUZZ_BUILD:-build-fuzz}
if [[ ! -x .deps/build/bin/cmake ]]; then jobs/setup.sh; fi
if [[ ! -x .deps/lint/bin/clang ]]; then jobs/setup.sh lint; fi
.deps/build/bin/cmake -S tests/fuzz -B "$build" -G Ninja --toolchain "$PWD/tests/fuzz/toolchain.cmake" -DCMAKE_BUILD_TYPE=None
.deps/build/bin/cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${names[@]/%/_fuzz}"

for name in "${names[@]}"; do
  corpora=("$build/corpus/$name")
  mkdir -p "${corpora[0]}"
  if [[ -d tests/fuzz/seeds/$name ]]; then corpora+=("tests/fuzz/seeds/$name"); fi
  "$build/${name}_fuzz" "-max_total_time=$1" -timeout=30 "-artifact_prefix=$build/$name-" "${corpora[@]}"
done
