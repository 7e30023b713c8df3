#!/usr/bin/env bash
# What every image does, on Debian with the sources in /opt/syncyte: the README's set-up, an install into
# /usr/local, and the removal of all that only the build needed. Arguments go to jobs/setup.sh.
set -euo pipefail
cd /opt/syncyte

# A build without root has no other user for apt to become.
apt=(apt-get --quiet --yes --option APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" install --no-install-recommends ca-certificates python3-venv
jobs/setup.sh "$@"
.deps/build/bin/cmake --install build --prefix /usr/local --component program

find . -mindepth 1 -maxdepth 1 ! -name .deps ! -name LICENSE -exec rm -rf {} +
find .deps -mindepth 1 -maxdepth 1 ! -name build ! -name cuda -exec rm -rf {} +
rm -rf .deps/*/{include,nvvm,lib/gcc,libexec/gcc,x86_64-conda-linux-gnu,share/{cmake*,doc,man}} \
  .deps/build/bin/{cmake,ccmake,cpack,ctest,x86_64-conda-*}
find .deps -name '*.a' -delete
"${apt[@]}" purge --autoremove python3-venv
rm -rf /var/lib/apt/lists/* /root/.cache
syncyte --version
