#!/usr/bin/env bash
# The tests under sanitizers, in a build of their own.
#
#   tests/sanitize.sh asan [PYTEST ARGUMENTS]   AddressSanitizer and UBSan, on all but the tests of memory use
#   tests/sanitize.sh tsan                      ThreadSanitizer, on the threaded code that needs no OpenMP
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
preset=${1:?Give asan or tsan}
jobs/setup.sh tests
.deps/build/bin/cmake --preset "$preset"

if [[ $preset == tsan ]]; then
  .deps/build/bin/cmake --build build-tsan --target syncyte_tests
  # ThreadSanitizer needs the usual layout of addresses, and LibTorch's OpenMP is opaque to it.
  TSAN_OPTIONS=halt_on_error=1 exec setarch -R build-tsan/bin/syncyte_tests --gtest_brief=1 \
    --gtest_filter='CpuEngineThreads.*:CpuEngineMemory.*:ThreadTeam*:Ranks*'
fi

.deps/build/bin/cmake --build build-asan
# MPI, HDF5 and LibTorch keep memory to the end.
export ASAN_OPTIONS=detect_leaks=0 SYNCYTE_BIN=$PWD/build-asan/bin OMP_NUM_THREADS=1
.deps/build/bin/ctest --test-dir build-asan --output-on-failure --parallel 2
# This build has no module from nvcc.
exec .deps/peer/bin/python -m pytest --numprocesses 2 --dist worksteal -k 'not memory and not real_module' "${@:2}"
