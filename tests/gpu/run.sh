#!/usr/bin/env bash
# On a machine with a GPU: builds the GPU module, checks it against LibTorch and under compute-sanitizer, and
# times it. It needs nvcc, CMake, and a python3 that has torch; NCCL may be torch's own. It takes no network.
#
#   tests/gpu/run.sh [build] [check] [sanitize] [speed]     by default all four
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
python=${PYTHON:-python3}
parts=" ${*:-build check sanitize speed} "
status=0

if [[ $parts == *" build "* ]]; then
  torch=$("$python" -c 'import importlib.util; print(importlib.util.find_spec("torch").submodule_search_locations[0])')
  cmake -S tests/gpu -B build-gpu -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES=75 \
    -DTORCH_ROOT="$torch" -DNCCL_ROOT="${NCCL_ROOT:-$torch/../nvidia/nccl}"
  cmake --build build-gpu --parallel "$(nproc)"
fi

if [[ $parts == *" check "* ]]; then build-gpu/check || status=1; fi

# racecheck and synccheck slow a kernel a hundredfold, so they get the checks with the smallest models.
if [[ $parts == *" sanitize "* ]]; then
  sanitize() { timeout 100 compute-sanitizer --error-exitcode 1 --tool "$1" build-gpu/check "${@:2}" || status=1; }
  sanitize memcheck gradients training damaged_rows
  sanitize racecheck reduced_precision votes_and_failures
  sanitize synccheck reduced_precision votes_and_failures
fi

if [[ $parts == *" speed "* ]]; then
  build-gpu/speed || status=1
  "$python" tests/gpu/plain_pytorch.py || status=1
fi
exit "$status"
