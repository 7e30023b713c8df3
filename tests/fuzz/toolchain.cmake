# The pinned libraries, with the checkers' Clang in place of GCC.
include("${CMAKE_CURRENT_LIST_DIR}/../../jobs/deps/toolchain.cmake")
set(CMAKE_C_COMPILER "${prefix}/../lint/bin/clang-22")
set(CMAKE_CXX_COMPILER "${prefix}/../lint/bin/clang++-22")
file(GLOB gcc LIST_DIRECTORIES true "${prefix}/lib/gcc/*/*")
set(CMAKE_C_FLAGS_INIT "--no-default-config \"--gcc-install-dir=${gcc}\" \"--sysroot=${prefix}/x86_64-conda-linux-gnu/sysroot\"")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT}")
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " \"--ld-path=${prefix}/bin/x86_64-conda-linux-gnu-ld\" \"-L${prefix}/lib\" \"-Wl,-rpath,${prefix}/lib\"")
