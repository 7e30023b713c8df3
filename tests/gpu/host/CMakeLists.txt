# The GPU module, from its own sources, on stand-ins for CUDA, cuBLAS and NCCL. It is in on_host/lib, beside a copy of
# the program that therefore loads it in place of the real one. Its host code is under AddressSanitizer, and its
# kernels call the hooks in races.cpp.
find_package(Boost CONFIG REQUIRED COMPONENTS context)
include("${PROJECT_SOURCE_DIR}/src/engine/cuda/module.cmake")
set(tree "${PROJECT_BINARY_DIR}/on_host")

file(GLOB stand_ins CONFIGURE_DEPENDS *.cpp)
add_library(kernels_on_host OBJECT ${cuda_kernels})
set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE CXX)
# Without -fno-tree-sra, GCC would take the vectors apart before the hooks saw them.
target_compile_options(kernels_on_host PRIVATE -O2 $<$<CXX_COMPILER_ID:GNU>:-fno-tree-sra> -fno-strict-aliasing
                                               -Wno-unknown-pragmas -fno-sanitize=all -fsanitize=thread)
add_library(stand_ins OBJECT ${stand_ins})
target_compile_options(stand_ins PRIVATE -O2 -fno-semantic-interposition -Wno-subobject-linkage -fno-sanitize=all)
add_library(cuda_on_host SHARED ${cuda_host_sources})
target_compile_options(cuda_on_host PRIVATE -O0 -fsanitize=address)
target_link_libraries(cuda_on_host PRIVATE kernels_on_host stand_ins)
foreach(part IN ITEMS kernels_on_host stand_ins cuda_on_host)
  target_include_directories(${part} SYSTEM PUBLIC include)
  target_include_directories(${part} PUBLIC . ${cuda_include_folders})
  target_link_libraries(${part} PRIVATE syncyte_network Boost::context)
  target_compile_options(${part} PRIVATE -g1)
  set_target_properties(${part} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
# The kernels' own trials call them, and `check`.
set_target_properties(kernels_on_host cuda_on_host PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_options(cuda_on_host PRIVATE -Wl,-Bsymbolic-functions)
target_link_options(cuda_on_host PUBLIC -fsanitize=address)
set_target_properties(cuda_on_host PROPERTIES OUTPUT_NAME syncyte_cuda LIBRARY_OUTPUT_DIRECTORY "${tree}/lib")
file(MAKE_DIRECTORY "${tree}/lib")
file(CREATE_LINK libsyncyte_cuda.so "${tree}/lib/libcuda.so.1" SYMBOLIC)

add_library(torch_on_host SHARED torch/module.cpp)
target_compile_options(torch_on_host PRIVATE -O0)
target_compile_definitions(torch_on_host PRIVATE REAL_MODULE="$<TARGET_FILE:syncyte_torch>")
target_link_libraries(torch_on_host PRIVATE cuda_on_host syncyte_core ${CMAKE_DL_LIBS})
add_dependencies(torch_on_host syncyte_torch)
set_target_properties(torch_on_host PROPERTIES OUTPUT_NAME syncyte_torch LIBRARY_OUTPUT_DIRECTORY "${tree}/lib")

add_executable(syncyte_on_host $<TARGET_OBJECTS:syncyte_main> sanitizer/options.cpp)
target_link_libraries(syncyte_on_host PRIVATE syncyte_cli)
target_link_options(syncyte_on_host PRIVATE -fsanitize=address)
add_dependencies(syncyte_on_host cuda_on_host torch_on_host)
set_target_properties(syncyte_on_host PROPERTIES OUTPUT_NAME syncyte RUNTIME_OUTPUT_DIRECTORY "${tree}/bin"
                                                 BUILD_RPATH "${CMAKE_BUILD_RPATH};${tree}/lib")

file(GLOB gpu_trials CONFIGURE_DEPENDS ../../kernels/gpu/*.cpp)
add_executable(gpu_check_on_host ../check.cpp ../module_checks.cpp checks/host_checks.cpp sanitizer/options.cpp
                                 "${PROJECT_SOURCE_DIR}/src/training/devices/speed_trial.cpp" ${gpu_trials})
target_compile_definitions(gpu_check_on_host PRIVATE ON_HOST)
target_compile_options(gpu_check_on_host PRIVATE -O0 -fsanitize=address)
target_include_directories(gpu_check_on_host PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(gpu_check_on_host PRIVATE engine_cases kernel_trial syncyte_sampler cuda_on_host torch_on_host)
target_link_options(gpu_check_on_host PRIVATE -Wl,--allow-shlib-undefined)
add_test(NAME gpu_on_host COMMAND gpu_check_on_host)
set_tests_properties(gpu_on_host PROPERTIES TIMEOUT 900 COST 100)

# tests/gpu builds it. This target is never built; it tells clang-tidy how to read it.
add_library(gpu_speed_source OBJECT EXCLUDE_FROM_ALL ../speed.cpp)
target_include_directories(gpu_speed_source PRIVATE ${cuda_include_folders} "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(gpu_speed_source PRIVATE engine_cases)
