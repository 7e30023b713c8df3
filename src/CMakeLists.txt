# One library for each folder, in the order of the data's path. A stage sees only its own headers and those of the
# stages that it links, so an include against that order fails to compile.
function(syncyte_stage name)
  cmake_parse_arguments(PARSE_ARGV 1 stage "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${name}/*.cpp")
  # These are modules of their own, and the program.
  list(FILTER sources EXCLUDE REGEX "/(torch|cuda)/|/main\\.cpp$")
  add_library(syncyte_${name} STATIC ${sources})
  set_property(DIRECTORY APPEND PROPERTY syncyte_stages syncyte_${name})
  target_link_libraries(syncyte_${name} PUBLIC ${stage_PUBLIC} PRIVATE ${stage_PRIVATE})
  # Highway includes each kernel's file again, so such a file is a unit of its own.
  foreach(source IN LISTS sources)
    file(STRINGS "${source}" is_kernel LIMIT_COUNT 1 REGEX "foreach_target")
    if(is_kernel)
      set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()

  set(view "${PROJECT_BINARY_DIR}/stages/${name}")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${view}/${name}" SYMBOLIC)
  target_include_directories(syncyte_${name} PUBLIC "$<BUILD_INTERFACE:${view}>")
  # A stage with many libraries of its own finds and links them here.
  include(${name}/dependencies.cmake OPTIONAL)
endfunction()

add_library(syncyte_mpi INTERFACE)
target_link_libraries(syncyte_mpi INTERFACE MPI::MPI_C)
target_compile_definitions(syncyte_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

# The kernels keep arrays of vectors, which scalable ones cannot be. The newer x86 targets add only bf16,
# for which its own kernels ask.
add_library(syncyte_simd INTERFACE)
target_link_libraries(syncyte_simd INTERFACE hwy::hwy)
# With less, the kernels keep their vectors in memory, and run ten times slower under a sanitizer.
target_compile_options(syncyte_simd INTERFACE $<$<CONFIG:RelWithDebInfo>:-O3>)
target_compile_definitions(syncyte_simd INTERFACE
  "SYNCYTE_SIMD_TARGETS=(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR)"
  "HWY_DISABLED_TARGETS=(~SYNCYTE_SIMD_TARGETS)")

syncyte_stage(core PUBLIC fmt::fmt Threads::Threads)
syncyte_stage(parallel PUBLIC syncyte_core PRIVATE syncyte_mpi)
syncyte_stage(io PUBLIC syncyte_parallel PRIVATE syncyte_mpi)
syncyte_stage(cells PUBLIC syncyte_core)
syncyte_stage(store PUBLIC syncyte_cells syncyte_io PRIVATE Boost::headers)
syncyte_stage(atlas PUBLIC syncyte_store PRIVATE Boost::headers)
syncyte_stage(statistics PUBLIC syncyte_atlas PRIVATE Boost::headers)
syncyte_stage(dataset PUBLIC syncyte_statistics PRIVATE Boost::headers)
syncyte_stage(network PUBLIC syncyte_cells)
syncyte_stage(sampler PUBLIC syncyte_cells)
syncyte_stage(optimizer PUBLIC syncyte_core PRIVATE syncyte_simd)
syncyte_stage(engine PUBLIC syncyte_network syncyte_optimizer PRIVATE syncyte_simd ${CMAKE_DL_LIBS})
syncyte_stage(reducer PUBLIC syncyte_engine syncyte_parallel)
syncyte_stage(model PUBLIC syncyte_network PRIVATE syncyte_io)
syncyte_stage(job PUBLIC syncyte_dataset syncyte_model syncyte_reducer)
syncyte_stage(inference PUBLIC syncyte_job)
syncyte_stage(training PUBLIC syncyte_inference syncyte_sampler PRIVATE nlohmann_json::nlohmann_json)
syncyte_stage(graph PUBLIC syncyte_parallel PRIVATE syncyte_simd Boost::headers)
syncyte_stage(report PUBLIC syncyte_graph syncyte_training PRIVATE Boost::headers nlohmann_json::nlohmann_json)
syncyte_stage(commands PUBLIC syncyte_report PRIVATE nlohmann_json::nlohmann_json)
syncyte_stage(cli PUBLIC syncyte_commands PRIVATE Boost::program_options nlohmann_json::nlohmann_json)

add_library(syncyte_main OBJECT cli/main.cpp)
target_link_libraries(syncyte_main PRIVATE syncyte_cli)
add_executable(syncyte $<TARGET_OBJECTS:syncyte_main>)
target_link_libraries(syncyte PRIVATE syncyte_cli)

if(SYNCYTE_TORCH)
  # LibTorch's own package file wants a whole CUDA toolkit for a build with CUDA, none of which these files use.
  find_path(TORCH_INCLUDE_DIR ATen/ATen.h REQUIRED)
  foreach(part IN ITEMS torch torch_cpu c10)
    find_library(TORCH_LIBRARY_${part} ${part} HINTS "${TORCH_INCLUDE_DIR}/../lib" REQUIRED)
    list(APPEND torch_libraries "${TORCH_LIBRARY_${part}}")
  endforeach()
  add_library(syncyte_torch SHARED engine/torch/torch_engine.cpp engine/torch/torch_model.cpp)
  target_include_directories(syncyte_torch SYSTEM PRIVATE "${TORCH_INCLUDE_DIR}")
  # Nothing calls LibTorch's part for CUDA by name; it registers its operators as it loads.
  target_link_libraries(syncyte_torch PRIVATE syncyte_engine -Wl,--no-as-needed ${torch_libraries} -Wl,--as-needed)
  # The arithmetic is all inside LibTorch, so optimising these files would only slow the build.
  target_compile_options(syncyte_torch PRIVATE -O0)
  add_dependencies(syncyte syncyte_torch)
endif()

if(SYNCYTE_CUDA)
  add_subdirectory(engine/cuda)
  add_dependencies(syncyte syncyte_cuda)
endif()

# bin/mpirun starts the launcher of the MPI that the program was built with. Its other name can share a folder
# with that launcher.
if(MPIEXEC_EXECUTABLE)
  string(REPLACE "'" "'\\''" quoted_launcher "${MPIEXEC_EXECUTABLE}")
  foreach(name IN ITEMS mpirun syncyte-mpirun)
    configure_file(cli/mpirun.sh.in "${PROJECT_BINARY_DIR}/bin/${name}" @ONLY
      FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  endforeach()
endif()

configure_file(../jobs/launch "${PROJECT_BINARY_DIR}/bin/syncyte-launch" COPYONLY)

include(install.cmake)
