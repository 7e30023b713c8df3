#!/usr/bin/env bash
# Packs the built program, with its MPI and other libraries, into build-gpu-pack/syncyte.tar.xz, for
# `tests/gpu/run.sh program` on a machine that has none of them. LibTorch and NVIDIA's libraries are left out.
#
#   tests/gpu/pack.sh [BUILD]    by default build; build/on_host has the stand-ins for GPUs, for a rehearsal
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
build=${1:-build}
deps=$(pwd -P)/.deps/build
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

mkdir -p "$tree"/{bin,lib,share,etc} build-gpu-pack
cp -L "$build/bin/syncyte" "$deps"/bin/{mpirun,prterun,prted} "$tree/bin"
cp -P "$build"/lib/lib{syncyte_,}cuda.so* "$tree/lib" 2>/dev/null || [[ -f $tree/lib/libsyncyte_cuda.so ]]
cp -r "$deps/lib/pmix" "$tree/lib"
cp -r "$deps"/share/{openmpi,pmix,prte} "$tree/share"
# shellcheck disable=SC2016
sed 's|^exec .*|exec "$(dirname "$0")/mpirun" "$@"|' build/bin/mpirun >"$tree/bin/syncyte-mpirun"
chmod +x "$tree/bin/syncyte-mpirun"
ldd "$build/bin/syncyte" "$build/lib/libsyncyte_cuda.so" "$deps"/bin/{mpirun,prterun,prted} |
  sed -n 's/.* => \(.*\) (0x.*/\1/p' | grep -F "$deps/" | while IFS= read -r library; do
  if [[ ! -e $tree/lib/${library##*/} ]]; then cp -L "$library" "$tree/lib"; fi
done
"$deps/bin/x86_64-conda-linux-gnu-strip" --strip-debug "$tree"/bin/syncyte "$tree"/lib/libstdc++* "$tree"/lib/libgcc_s*
tar -c -C "$tree" . | xz -T0 >build-gpu-pack/syncyte.tar.xz
du -h build-gpu-pack/syncyte.tar.xz
