find_package(GTest CONFIG REQUIRED)
find_package(dnnl CONFIG REQUIRED)

# One program has every stage's tests. Those of the suite Ranks are also run on several ranks.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp support/*.cpp)
add_executable(syncyte_tests ${sources})
target_include_directories(syncyte_tests PRIVATE . "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(syncyte_tests PRIVATE syncyte_cli GTest::gmock)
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

add_executable(record_steps parity/record_steps.cpp)
target_link_libraries(record_steps PRIVATE syncyte_workflows)

add_executable(gemm_floor bench/gemm_floor.cpp)
target_link_libraries(gemm_floor PRIVATE syncyte_core DNNL::dnnl)
