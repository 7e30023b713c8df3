# shellcheck shell=sh
# Tells the bundled libraries where they now are. They would look in the folder in which they were built.
export OPAL_PREFIX="${bundle:?}" PMIX_PREFIX="$bundle" PRTE_PREFIX="$bundle"
export OMPI_PRTERUN="$bundle/bin/prterun"
export SYNCYTE_CA_BUNDLE="$bundle/ssl/cacert.pem"
# By default UCX patches the C library's code as it loads, which delays every start by 0.4 s.
export UCX_MEM_MMAP_HOOK_MODE="${UCX_MEM_MMAP_HOOK_MODE:-reloc}"
