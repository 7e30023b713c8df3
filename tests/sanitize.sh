#!/usr/bin/env bash
# The tests under sanitizers, in a build of their own.
#
#   tests/sanitize.sh asan [PYTEST ARGUMENTS]   AddressSanitizer and UBSan, on all but the tests of memory use
#   tests/sanitize.sh quick                     the same on the tests that CI has time for, and each fuzzer for a moment
#   tests/sanitize.sh tsan                      ThreadSanitizer, on the threaded code that needs no OpenMP
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
preset=${1:?Give asan, quick or tsan}
jobs/setup.sh tests
# MPI, HDF5 and LibTorch keep memory to the end.
no_leaks=ASAN_OPTIONS=detect_leaks=0

if [[ $preset == quick ]]; then
  jobs/setup.sh lint
  .deps/build/bin/cmake -S tests/fuzz -B build-quick -G Ninja --toolchain "$PWD/tests/fuzz/toolchain.cmake" \
    -DCMAKE_BUILD_TYPE=None -DSYNCYTE_OPTIMISATION=-O0
  .deps/build/bin/cmake --build build-quick --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target all syncyte
  mkdir -p build-quick/product/lib
  ln -sf ../../../build/lib/libsyncyte_torch.so build-quick/product/lib
  env "$no_leaks" build-quick/syncyte_tests --gtest_brief=1 &
  SYNCYTE_FUZZ_BUILD=build-quick tests/fuzz/run.sh 3 2>&1 | grep -v '^#\|^"\|^INFO\|^.NEW_FUNC'
  wait $!
  export "${no_leaks?}" SYNCYTE_BIN=$PWD/build-quick/product/bin OMP_NUM_THREADS=1
  "$SYNCYTE_BIN/mpirun" -np 3 build-quick/syncyte_tests --gtest_brief=1 --gtest_filter='Ranks*'
  # Each command, on good input and on bad, within what CI has time for.
  exec .deps/peer/bin/python -m pytest --numprocesses 2 --dist worksteal -k 'not 4409' "${@:2}" \
    tests/io/test_bad_formats.py tests/io/test_ordinary_inputs.py::test_any_number_of_cells \
    tests/store/test_{packed_format,typed_files}.py \
    tests/workflows/test_de.py::test_columns_and_values_are_scvi_tools \
    tests/workflows/test_map.py::test_reference_cells_keep_their_coordinates_and_the_query_moves \
    tests/workflows/test_embed.py::test_a_model_from_scvi_tools_1_0 \
    tests/faults/test_changed_inputs.py::test_every_command_refuses_it \
    tests/faults/test_outputs.py::test_a_disk_that_really_fills_up
fi

.deps/build/bin/cmake --preset "$preset"

if [[ $preset == tsan ]]; then
  .deps/build/bin/cmake --build build-tsan --target syncyte_tests
  # ThreadSanitizer needs the usual layout of addresses, and LibTorch's OpenMP is opaque to it.
  TSAN_OPTIONS=halt_on_error=1 exec setarch -R build-tsan/bin/syncyte_tests --gtest_brief=1 \
    --gtest_filter='CpuEngineThreads.*:CpuEngineMemory.*:ThreadTeam*:Ranks*'
fi

.deps/build/bin/cmake --build build-asan
export "${no_leaks?}" SYNCYTE_BIN=$PWD/build-asan/bin SYNCYTE_PROGRAM=$PWD/build-asan/bin/syncyte OMP_NUM_THREADS=1
.deps/build/bin/ctest --test-dir build-asan --output-on-failure --parallel 2
# This build has no module from nvcc.
exec .deps/peer/bin/python -m pytest --numprocesses 2 --dist worksteal -k 'not memory and not real_module' "${@:2}"
