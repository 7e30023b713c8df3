cmake_minimum_required(VERSION 3.25)
# The version is written once, in this header.
set(version_header "${CMAKE_CURRENT_LIST_DIR}/src/core/version.hpp")
file(STRINGS "${version_header}" version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(syncyte VERSION ${version} LANGUAGES C CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_header}")

option(SYNCYTE_TORCH "Build the torch engine, which needs LibTorch" ON)
option(SYNCYTE_CUDA "Build the GPU module, which needs nvcc, cuBLAS and NCCL" OFF)
option(SYNCYTE_TESTS "Build the tests and benchmarks, which need GoogleTest, oneDNN and the torch engine" OFF)
option(SYNCYTE_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The linker does not quote the paths that it reports, so in one with a space every build would link again.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# That leaves out libraries inside the checkout, where the pinned ones are.
list(APPEND CMAKE_INSTALL_RPATH ${CMAKE_BUILD_RPATH})
# The program finds the torch engine at ../lib from itself, in the build folder and once installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

# Designated initialisers leave members to their defaults on purpose.
set(syncyte_compile_options -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-math-errno -fopenmp-simd)
add_compile_options(${syncyte_compile_options})
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC takes the files of a unit for headers.
  add_compile_options(-Wno-subobject-linkage)
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SYNCYTE_WARNINGS_AS_ERRORS})

# GoogleTest sets this later, which would change every command, and rebuild all, at the second configure.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
if(NOT HDF5_IS_PARALLEL)
  message(FATAL_ERROR "The HDF5 in ${HDF5_INCLUDE_DIRS} is serial. Set HDF5_ROOT to one built with your MPI.")
endif()
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)
find_package(fmt 10 CONFIG REQUIRED)
find_package(hwy 1.2 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_subdirectory(src)
if(SYNCYTE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
