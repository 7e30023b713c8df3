#!/usr/bin/env bash
# Sets up what is missing and runs every test. Arguments go to pytest: tests/run.sh -k parity
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

jobs/setup.sh tests
if [[ " $* " == *" --slow "* ]]; then jobs/setup.sh oldest && jobs/setup.sh viewers && jobs/setup.sh scib; fi
# Two test workers and their ranks share the cores, so libraries must not start threads of their own.
export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONNOUSERSITE=1
unset PYTHONPATH
if [[ $# -eq 0 ]]; then .deps/build/bin/ctest --test-dir build --output-on-failure --parallel 2; fi
exec .deps/peer/bin/python -m pytest --numprocesses 2 --dist worksteal "$@"
