#!/usr/bin/env bash
# Builds a wheel that carries the program, Open MPI and every library, for any Linux on x86-64 with glibc 2.28.
#
#   containers/wheel/build.sh FOLDER
set -euo pipefail
if [[ $# -ne 1 ]]; then
  echo "Usage: containers/wheel/build.sh FOLDER" >&2
  exit 2
fi
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
"$root/jobs/setup.sh"
"$root/jobs/setup.sh" wheel
PATH=$root/.deps/wheel/bin:$PATH exec python "$root/containers/wheel/bundle.py" "$1"
