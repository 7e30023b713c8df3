# The fuzzers are a project of their own, since they need Clang and a build of everything with its instrumentation.
# The same objects give the program and the C++ tests under AddressSanitizer and UBSan, for tests/sanitize.sh quick.
cmake_minimum_required(VERSION 3.25)
project(syncyte_fuzzers LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(SYNCYTE_TORCH OFF CACHE BOOL "")
add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined
  -fno-sanitize-recover=undefined)
add_link_options(-fsanitize=address,undefined)
add_subdirectory(../.. product EXCLUDE_FROM_ALL)
foreach(stage IN ITEMS core io store model cli)
  target_compile_options(syncyte_${stage} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE .. ../../src)
  target_compile_options(${name} PRIVATE -O0)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  # Only the stages whose headers it includes are built for it.
  file(READ ${source} text)
  target_link_libraries(${name} PRIVATE syncyte_io)
  foreach(stage IN ITEMS store model workflows cli)
    if(text MATCHES "#include \"(syncyte/)?${stage}/")
      target_link_libraries(${name} PRIVATE syncyte_${stage})
    endif()
  endforeach()
endforeach()

# The tests of the engines need LibTorch, and are left to tests/sanitize.sh asan.
find_package(GTest CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS ../*/*_test.cpp ../support/main.cpp ../support/allocations.cpp)
list(FILTER sources EXCLUDE REGEX "/engine/")
add_executable(syncyte_tests ${sources})
target_include_directories(syncyte_tests PRIVATE .. ../../src)
target_link_libraries(syncyte_tests PRIVATE syncyte_cli GTest::gmock)
target_compile_definitions(syncyte_tests PRIVATE SYNCYTE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/../data")
# Only the product is instrumented, which halves this part of the build.
target_compile_options(syncyte_tests PRIVATE -O0 -fno-sanitize=all)
