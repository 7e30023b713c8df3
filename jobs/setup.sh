#!/usr/bin/env bash
# Installs the pinned dependencies into the checkout's .deps folder, and builds syncyte in build/.
#
#   jobs/setup.sh              the program
#   jobs/setup.sh cuda [12.9]  the same with CUDA, although this machine has no NVIDIA driver
#   jobs/setup.sh scaling      also what jobs/scaling plots with
#   jobs/setup.sh docs         also MkDocs, which builds the manual as a site
#   jobs/setup.sh tests        also both of those, the tests, and scvi-tools as their oracle
#   jobs/setup.sh benchmarks   the same
#   jobs/setup.sh oldest       only the old versions of scvi-tools and anndata that the slow tests run
#   jobs/setup.sh viewers      only Seurat and cellxgene, in which the slow tests open an exported atlas
#   jobs/setup.sh graph        only the rivals in the benchmark of `syncyte cluster`
#   jobs/setup.sh markers      only the rival in that of `syncyte markers`
#   jobs/setup.sh scib         only scib, whose functions the slow tests accelerate
#   jobs/setup.sh arm          only a compiler and an emulator for the kernels on 64-bit Arm
#   jobs/setup.sh lint         only the checkers that .ci/run uses
#   jobs/setup.sh conda        only what builds the conda package
#   jobs/setup.sh wheel        only what builds the wheel
#   jobs/setup.sh containers   only Apptainer
#   jobs/setup.sh fetch [13.0] only the program's dependencies, so that a node with no network can build it
#   jobs/setup.sh list         nothing: it prints those dependencies, for an environment of your own
#
# It needs no root, and does only what has not been done yet.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
deps=$root/.deps
log=$deps/setup.log
mkdir -p "$deps"

# Runs a command with its output in the log, of which it shows the end if the command fails.
logged() {
  "$@" >"$log" 2>&1 && return
  tail -n 40 "$log" >&2
  echo "Set-up failed. The whole output is in $log" >&2
  exit 1
}

# Without any conda, py-rattler from PyPI fetches micromamba.
bootstrap_micromamba() {
  if ! command -v python3 >/dev/null; then
    echo "Set-up needs micromamba, mamba, conda or python3, and found none. Install one of them." >&2
    exit 1
  fi
  local python=python3
  if ! python3 -m pip --version >/dev/null 2>&1; then
    logged python3 -m venv "$deps/pip"
    python=$deps/pip/bin/python
  fi
  logged "$python" -m pip install --upgrade --target "$deps/rattler" 'py-rattler>=0.22,<0.31'
  logged env PYTHONPATH="$deps/rattler" "$python" "$root/jobs/deps/fetch_micromamba.py" "$deps/micromamba"
}

find_installer() {
  for installer in micromamba mamba conda "$deps/micromamba/bin/micromamba"; do
    if command -v "$installer" >/dev/null; then return; fi
  done
  bootstrap_micromamba
}

# The CUDA that suits this machine's NVIDIA driver; nothing if it has none, or one that is too old.
cuda_for_driver() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null || true)
  if [[ ! $driver =~ ^([0-9]+)\. ]]; then return; fi
  if ((BASH_REMATCH[1] >= 580)); then echo 13.0; elif ((BASH_REMATCH[1] >= 525)); then echo 12.9; fi
}

# Sets `cuda` to the version in use, or to nothing. The choice is kept, so that a login node does not undo it.
choose_cuda() {
  cuda=${1:-$(cuda_for_driver)}
  if [[ -z $cuda && -f $deps/cuda-version ]]; then cuda=$(<"$deps/cuda-version"); fi
  if [[ -n $cuda && $cuda != 13.0 && $cuda != 12.9 ]]; then
    echo "CUDA $cuda is not to be had. Give 13.0, for drivers from 580 on, or 12.9." >&2
    exit 2
  fi
  if [[ -n $cuda ]]; then echo "$cuda" >"$deps/cuda-version"; fi
}

packages_of() {
  local torch=cpu_mkl
  if [[ -n $cuda ]]; then torch=cuda${cuda/./}_mkl; fi
  sed "s/@CUDA@/${cuda:-13.0}/; s/@TORCH@/$torch/" "$root/jobs/deps/$1.txt"
}

# An environment holds its own path, so its stamp is that path and its list of packages.
stamp() {
  printf '%s\n' "$root"
  packages_of "$1"
}
is_installed() { [[ -f $deps/$1/.stamp && $(stamp "$1") == "$(<"$deps/$1/.stamp")" ]]; }

install_environment() {
  local name=$1 line packages=()
  if is_installed "$name"; then return; fi
  echo "Installing jobs/deps/$name.txt from conda-forge into .deps/$name" >&2
  while read -r line; do
    if [[ -n $line && $line != '#'* ]]; then packages+=("$line"); fi
  done < <(packages_of "$name")
  find_installer
  rm -rf "${deps:?}/$name"
  logged env ${cuda:+"CONDA_OVERRIDE_CUDA=$cuda"} MAMBA_ROOT_PREFIX="${MAMBA_ROOT_PREFIX:-$deps/cache}" \
    "$installer" create --yes --prefix "$deps/$name" --override-channels --channel conda-forge "${packages[@]}"
  if [[ $name == build ]]; then
    # The compiler adds its own library folder to every link, unquoted. CMake adds it too, and quotes it.
    sed -i 's/%{!static:-rpath [^}]*}//' "$deps"/build/lib/gcc/*/*/specs
    # By default UCX patches the C library's code as it loads, which delays every start by 0.4 s.
    # The file is replaced, not edited, because it is a hard link into the package cache.
    mkdir -p "$deps/build/etc/ucx"
    touch "$deps/build/etc/ucx/ucx.conf"
    { echo UCX_MEM_MMAP_HOOK_MODE=reloc && cat "$deps/build/etc/ucx/ucx.conf"; } >"$deps/ucx.conf"
    mv "$deps/ucx.conf" "$deps/build/etc/ucx/ucx.conf"
  fi
  if [[ $name == build || $name == cuda ]]; then rm -rf "$root/build/CMakeCache.txt" "$root/build/CMakeFiles"; fi
  stamp "$name" >"$deps/$name/.stamp"
}

# Packages from PyPI, in a folder to put before an environment's own on PYTHONPATH: the peer's, unless another is
# named.
install_overlay() {
  if is_installed "$1"; then return; fi
  echo "Installing jobs/deps/$1.txt from PyPI into .deps/$1" >&2
  rm -rf "${deps:?}/$1"
  logged "$deps/${2:-peer}/bin/python" -m pip install --no-deps --target "$deps/$1" --requirement "$root/jobs/deps/$1.txt"
  stamp "$1" >"$deps/$1/.stamp"
}

build() {
  local cmake=$deps/build/bin/cmake
  cd "$root"
  if [[ -n $cuda ]]; then install_environment cuda; fi
  if is_installed cuda && ! grep -qs '^SYNCYTE_CUDA:BOOL=ON' build/CMakeCache.txt; then set -- "$@" -DSYNCYTE_CUDA=ON; fi
  if [[ ! -f build/CMakeCache.txt || ! -f build/build.ninja || $# -gt 0 ]]; then
    logged "$cmake" --preset release "$@"
  fi
  if [[ ! -x build/bin/syncyte ]]; then echo "Building syncyte, which takes a few minutes the first time" >&2; fi
  logged "$cmake" --build --preset release --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

if [[ $(uname -s)-$(uname -m) != Linux-x86_64 ]]; then
  echo "The pinned dependencies are for Linux on x86-64. docs/guides/install.md shows how to build with others." >&2
  exit 1
fi

case ${1:-} in
  cuda) choose_cuda "${2:-13.0}" ;;
  fetch) choose_cuda "${2:-}" ;;
  *) choose_cuda ;;
esac
case ${1:-} in
  "" | cuda)
    install_environment build
    build
    ;;
  scaling)
    install_environment build
    install_environment plots
    build
    ;;
  docs)
    install_environment build
    install_environment docs
    build
    ;;
  tests | benchmarks)
    install_environment build
    install_environment cuda
    # The rest is downloaded while the compiler works.
    log=$deps/build.log build -DSYNCYTE_TESTS=ON -DSYNCYTE_WARNINGS_AS_ERRORS=ON &
    builder=$!
    install_environment plots
    install_environment docs
    install_environment peer
    install_overlay newest
    install_overlay scores
    install_overlay browser
    install_overlay annbatch
    wait "$builder"
    ;;
  oldest)
    install_environment oldest
    for version in 0.8 0.14 0.15; do install_overlay "scvi-$version" oldest; done
    install_overlay anndata-0.8 oldest
    ;;
  viewers)
    install_environment seurat
    install_environment cellxgene
    logged "$deps/cellxgene/bin/python" -m pip install cellxgene==1.3.0
    ;;
  graph | markers | scib)
    install_environment peer
    install_overlay "$1"
    ;;
  arm | lint | conda | wheel | containers) install_environment "$1" ;;
  fetch)
    install_environment build
    if [[ -n $cuda ]]; then install_environment cuda; fi
    ;;
  list) packages_of build | grep -v '^#' ;;
  *)
    echo "Usage: jobs/setup.sh [cuda [VERSION] | scaling | docs | tests | benchmarks | oldest | viewers | graph | markers | scib | arm | lint | conda | wheel | containers | fetch [VERSION] | list]" >&2
    exit 2
    ;;
esac
