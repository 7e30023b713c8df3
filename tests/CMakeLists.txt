find_package(GTest CONFIG REQUIRED)
find_package(dnnl CONFIG REQUIRED)

add_library(engine_cases STATIC support/engine_cases.cpp support/random_cells.cpp)
target_include_directories(engine_cases PUBLIC .)
target_link_libraries(engine_cases PUBLIC syncyte_engine)
target_compile_options(engine_cases PRIVATE -O1)
# It has AddressSanitizer, which cannot join ThreadSanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  add_subdirectory(gpu/host)
endif()

# One program has every stage's tests. Those of the suite Ranks are also run on several ranks.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp support/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(engine_cases|random_cells)\\.cpp$")
add_executable(syncyte_tests ${sources})
target_include_directories(syncyte_tests PRIVATE .)
target_link_libraries(syncyte_tests PRIVATE syncyte_cli engine_cases GTest::gmock)
target_compile_definitions(syncyte_tests PRIVATE SYNCYTE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
# The code under test is optimised in its own libraries; optimising the tests would only slow the build.
target_compile_options(syncyte_tests PRIVATE -O0)
target_precompile_headers(syncyte_tests PRIVATE <gmock/gmock.h> <fmt/format.h> <algorithm> <filesystem>)
add_dependencies(syncyte_tests syncyte_torch)
add_test(NAME one_rank COMMAND syncyte_tests --gtest_brief=1)
add_test(NAME three_ranks
  COMMAND "${PROJECT_BINARY_DIR}/bin/mpirun" -np 3 $<TARGET_FILE:syncyte_tests> --gtest_brief=1 --gtest_filter=Ranks*)
set_tests_properties(three_ranks PROPERTIES ENVIRONMENT SYNCYTE_MAX_MESSAGE_BYTES=64)
set_tests_properties(one_rank three_ranks PROPERTIES TIMEOUT 600)

add_library(kernel_trial STATIC kernels/trial.cpp)
target_include_directories(kernel_trial PUBLIC .)
target_link_libraries(kernel_trial PUBLIC syncyte_core)
target_compile_options(kernel_trial PRIVATE -O1)
file(GLOB cpu_trials CONFIGURE_DEPENDS kernels/cpu/*.cpp)
add_executable(cpu_kernels ${cpu_trials})
target_link_libraries(cpu_kernels PRIVATE kernel_trial syncyte_engine)
target_compile_options(cpu_kernels PRIVATE -O2)
add_test(NAME cpu_kernels COMMAND cpu_kernels)

add_executable(record_steps parity/record_steps.cpp)
target_link_libraries(record_steps PRIVATE syncyte_commands)

add_executable(gemm_floor bench/gemm_floor.cpp)
target_link_libraries(gemm_floor PRIVATE syncyte_core DNNL::dnnl)

# tests/fuzz builds the fuzzers. This target is never built; it tells clang-tidy how to read them.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzzer_sources OBJECT EXCLUDE_FROM_ALL ${fuzzers})
target_include_directories(fuzzer_sources PRIVATE .)
target_link_libraries(fuzzer_sources PRIVATE syncyte_cli)
set_target_properties(fuzzer_sources PROPERTIES UNITY_BUILD OFF)
