# Builds with the compiler and libraries in .deps/build, and with nothing else that the machine may have.
cmake_path(SET prefix NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../.deps/build")
set(CMAKE_C_COMPILER "${prefix}/bin/x86_64-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${prefix}/bin/x86_64-conda-linux-gnu-g++")
set(CMAKE_MAKE_PROGRAM "${prefix}/bin/ninja" CACHE FILEPATH "")
set(CMAKE_PREFIX_PATH "${prefix}")
set(CMAKE_BUILD_RPATH "${prefix}/lib")
set(CMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH OFF)
set(CMAKE_FIND_USE_PACKAGE_ROOT_PATH OFF)
# An RPATH, unlike a RUNPATH, wins over the LD_LIBRARY_PATH that a cluster's modules set.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,--disable-new-dtags -Wl,--as-needed")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")

# Used only with SYNCYTE_CUDA.
cmake_path(SET CMAKE_CUDA_COMPILER NORMALIZE "${prefix}/../cuda/bin/nvcc")
cmake_path(SET NCCL_ROOT NORMALIZE "${prefix}/../cuda")
list(APPEND CMAKE_PREFIX_PATH "${NCCL_ROOT}")

# The wrappers mpicc and h5pcc break on a path with spaces, so CMake is told what they would say.
set(MPI_SKIP_COMPILER_WRAPPER ON)
set(MPI_C_HEADER_DIR "${prefix}/include" CACHE PATH "")
set(MPI_C_LIB_NAMES mpi CACHE STRING "")
set(MPI_mpi_LIBRARY "${prefix}/lib/libmpi.so" CACHE FILEPATH "")
set(MPIEXEC_EXECUTABLE "${prefix}/bin/mpirun" CACHE FILEPATH "")
set(HDF5_NO_FIND_PACKAGE_CONFIG_FILE ON)
set(HDF5_C_COMPILER_EXECUTABLE "" CACHE FILEPATH "")
# pkg-config cuts a path at its spaces, and everything is found without it.
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
