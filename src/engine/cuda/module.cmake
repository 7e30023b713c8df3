# The GPU module: its sources, and how nvcc builds it. tests/gpu includes this too, outside the main build.
cmake_path(SET cuda_source_root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
file(GLOB cuda_kernels CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cu")
file(GLOB cuda_host_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp" "${cuda_source_root}/reducer/cuda/*.cpp")
# It links none of the later stages, only their interfaces, so it sees the public headers directly.
set(cuda_include_folders "${cuda_source_root}/../include" "${cuda_source_root}/engine")

function(syncyte_add_cuda_module name type)
  find_package(CUDAToolkit 12.8 REQUIRED)
  set(hints "${CUDAToolkit_LIBRARY_ROOT}" "${CUDAToolkit_TARGET_DIR}" "${CUDAToolkit_BIN_DIR}/..")
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_ROOT} ${hints} PATH_SUFFIXES include REQUIRED)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${NCCL_ROOT} ${hints} PATH_SUFFIXES lib lib64 REQUIRED)

  add_library(${name} ${type} ${cuda_kernels} ${cuda_host_sources})
  target_include_directories(${name} PRIVATE ${cuda_include_folders})
  target_include_directories(${name} SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
  target_link_libraries(${name} PRIVATE CUDA::cudart CUDA::cublas "${NCCL_LIBRARY}" ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES OFF CUDA_RUNTIME_LIBRARY None
                                           CUDA_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # The kernels use nothing newer than sm_75, so one PTX serves every architecture, and later ones compile it
  # when they load it. A spill is an error: ptxas has then run out of registers.
  set(flags --expt-relaxed-constexpr -lineinfo -Xptxas=--warn-on-spills)
  foreach(code IN ITEMS sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 compute_75)
    list(APPEND flags "--generate-code=arch=compute_75,code=${code}")
  endforeach()
  if(CMAKE_COMPILE_WARNING_AS_ERROR)
    list(APPEND flags -Xptxas=--warning-as-error)
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()
