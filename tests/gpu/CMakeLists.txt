# The checks and the benchmark for a machine with a GPU, as a project of their own. It needs only nvcc and
# the Python package torch, which brings LibTorch, fmt, cuBLAS, NVTX and NCCL. run.sh builds it.
cmake_minimum_required(VERSION 3.25)
project(syncyte_gpu_tests LANGUAGES CXX CUDA)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(TORCH_ROOT "" CACHE PATH "The folder of the Python package torch")
set(NVIDIA_WHEELS "${TORCH_ROOT}/../nvidia")
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
include("${root}/src/engine/cuda/module.cmake")

include_directories("${root}/src" "${root}/tests")
include_directories(SYSTEM "${TORCH_ROOT}/include")
add_compile_definitions(FMT_HEADER_ONLY)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fopenmp-simd>)

syncyte_add_cuda_module(cuda_module OBJECT)

file(GLOB_RECURSE core_sources "${root}/src/core/*.cpp" "${root}/src/cells/*.cpp" "${root}/src/network/*.cpp"
                               "${root}/src/sampler/*.cpp")
# It needs hwloc, and these programs do not need it.
list(FILTER core_sources EXCLUDE REGEX "/topology\\.cpp$")
list(APPEND core_sources "${root}/src/training/devices/speed_trial.cpp" ../support/engine_cases.cpp
                         ../support/random_cells.cpp)
file(GLOB torch_sources "${root}/src/engine/torch/*.cpp")
add_library(shared OBJECT ${core_sources} ${torch_sources})
set_source_files_properties(${torch_sources} PROPERTIES UNITY_GROUP torch)
set_source_files_properties(${core_sources} PROPERTIES UNITY_GROUP core)
set_target_properties(shared PROPERTIES UNITY_BUILD_MODE GROUP)
target_link_directories(shared PUBLIC "${TORCH_ROOT}/lib")
# Nothing calls torch_cuda by name; it registers its operators as it loads.
target_link_libraries(shared PUBLIC -Wl,--no-as-needed torch torch_cpu c10)
target_link_options(shared PUBLIC -Wl,--allow-shlib-undefined)

file(GLOB trial_sources ../kernels/trial.cpp ../kernels/gpu/*.cpp)
add_library(kernel_trials OBJECT ${trial_sources})
target_include_directories(kernel_trials SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

add_executable(check check.cpp module_checks.cpp)
add_executable(speed speed.cpp)
foreach(program IN ITEMS check speed)
  target_link_libraries(${program} PRIVATE cuda_module shared kernel_trials)
endforeach()
