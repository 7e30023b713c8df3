# The checks and the benchmark for a machine with a GPU, as a project of their own. It needs only nvcc, NCCL and
# the Python package torch, which brings LibTorch and fmt. run.sh builds it.
cmake_minimum_required(VERSION 3.25)
project(syncyte_gpu_tests LANGUAGES CXX CUDA)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(TORCH_ROOT "" CACHE PATH "The folder of the Python package torch")
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
include("${root}/src/engine/cuda/module.cmake")

include_directories("${root}/include" "${root}/src/engine" "${root}/tests")
include_directories(SYSTEM "${TORCH_ROOT}/include")
add_compile_definitions(FMT_HEADER_ONLY)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fopenmp-simd>)

syncyte_add_cuda_module(cuda_module OBJECT)

file(GLOB shared_sources "${root}/src/core/*.cpp" "${root}/src/engine/torch/*.cpp")
add_library(shared OBJECT ${shared_sources} "${root}/src/model/derivation.cpp" ../support/engine_cases.cpp ../support/random_cells.cpp)
target_link_directories(shared PUBLIC "${TORCH_ROOT}/lib")
# Nothing calls torch_cuda by name; it registers its operators as it loads.
target_link_libraries(shared PUBLIC -Wl,--no-as-needed torch torch_cpu c10)
# The checks use only that part of derivation.cpp which needs nothing else of its stage.
set_source_files_properties("${root}/src/model/derivation.cpp" PROPERTIES COMPILE_OPTIONS -ffunction-sections)
target_link_options(shared PUBLIC -Wl,--allow-shlib-undefined -Wl,--gc-sections)

foreach(program IN ITEMS check speed)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE cuda_module shared)
endforeach()
