#!/usr/bin/env bash
# From a fresh clone to a result: sets up, builds, and trains on two ranks.
#
#   jobs/quickstart.sh                                             on simulated cells, into quickstart-run/
#   jobs/quickstart.sh atlas.h5ad --batch-key donor --out run      arguments go to syncyte train
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
"$root/jobs/setup.sh"
syncyte=$root/build/bin/syncyte

if [[ $# -eq 0 ]]; then
  out=$root/quickstart-run
  mkdir -p "$out"
  "$syncyte" simulate --cells 20000 --genes 2000 --out "$out/demo.h5ad" --overwrite
  set -- "$out/demo.h5ad" --batch-key batch --out "$out" --overwrite
fi
exec "$root/build/bin/mpirun" -np 2 "$syncyte" train "$@"
