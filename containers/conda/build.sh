#!/usr/bin/env bash
# containers/conda/build.sh [DIR [OPTION...]]: builds and tests the conda packages, and leaves them in DIR, by default
# build-conda in the checkout. That folder is then a channel. Options go to rattler-build.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
"$root/jobs/setup.sh" conda
SYNCYTE_VERSION=$(cut -s -d '"' -f 2 "$root/src/core/version.hpp")
export SYNCYTE_VERSION
exec "$root/.deps/conda/bin/rattler-build" build --recipe "$root/containers/conda" --channel conda-forge \
  --output-dir "${1:-$root/build-conda}" "${@:2}"
