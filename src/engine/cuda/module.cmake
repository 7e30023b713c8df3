# The GPU module: its sources, and how nvcc builds it. tests/gpu includes this too, outside the main build.
cmake_path(SET cuda_source_root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
file(GLOB cuda_kernels CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/kernels/*.cu")
file(GLOB_RECURSE cuda_host_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp" "${cuda_source_root}/reducer/cuda/*.cpp")
# It links none of the later stages, only their interfaces, so it sees all headers directly.
set(cuda_include_folders "${cuda_source_root}")

set(SYNCYTE_CUDA_CODES sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 compute_75 CACHE STRING "What nvcc makes code for")

function(syncyte_add_cuda_module name type)
  # FindCUDAToolkit is not used: that of CMake 3.25 fails on a toolkit with no libnvToolsExt, as all from 12.9 are.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
    message(FATAL_ERROR "nvcc is ${CMAKE_CUDA_COMPILER_VERSION}, and the GPU module needs 12.8 or later.")
  endif()
  string(REGEX MATCH "^[0-9]+" major "${CMAKE_CUDA_COMPILER_VERSION}")
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
  set(toolkit ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} "${nvcc_folder}")
  list(TRANSFORM toolkit APPEND "/..")
  # NVIDIA_WHEELS is the folder `nvidia` of the Python packages. Its libraries come first, since they are those that
  # a LibTorch from the same place loads.
  set(hints ${NCCL_ROOT})
  if(NVIDIA_WHEELS)
    foreach(wheel IN ITEMS cu${major} cublas cuda_runtime nccl nvtx)
      list(APPEND hints "${NVIDIA_WHEELS}/${wheel}")
    endforeach()
  endif()
  list(APPEND hints ${toolkit})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include REQUIRED)
  find_path(CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${hints} PATH_SUFFIXES include REQUIRED)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${hints} PATH_SUFFIXES include REQUIRED)
  set(search NAMES_PER_DIR HINTS ${hints} PATH_SUFFIXES lib lib64 REQUIRED)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 ${search})
  find_library(CUBLAS_LIBRARY NAMES cublas libcublas.so.${major} ${search})
  find_library(CUDART_LIBRARY NAMES cudart libcudart.so.${major} ${search})

  add_library(${name} ${type} ${cuda_kernels} ${cuda_host_sources})
  target_include_directories(${name} PRIVATE ${cuda_include_folders})
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  # Last, because a wheel also has part of the runtime's headers, which must not hide the toolkit's.
  foreach(folder IN ITEMS "${NCCL_INCLUDE_DIR}" "${CUBLAS_INCLUDE_DIR}" "${NVTX_INCLUDE_DIR}")
    target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-idirafter${folder}>")
  endforeach()
  target_link_libraries(${name} PRIVATE "${CUDART_LIBRARY}" "${CUBLAS_LIBRARY}" "${NCCL_LIBRARY}" ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES OFF CUDA_RUNTIME_LIBRARY None
                                           CUDA_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # The kernels use nothing newer than sm_75, so one PTX serves every architecture, and later ones compile it
  # when they load it. A spill is an error: ptxas has then run out of registers.
  set(flags --expt-relaxed-constexpr -lineinfo -Xptxas=--warn-on-spills)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    # It does not know nvcc's option for C++20.
    set_property(TARGET ${name} PROPERTY CUDA_STANDARD)
    list(APPEND flags -std=c++20)
  endif()
  foreach(code IN LISTS SYNCYTE_CUDA_CODES)
    list(APPEND flags "--generate-code=arch=compute_75,code=${code}")
  endforeach()
  if(CMAKE_COMPILE_WARNING_AS_ERROR)
    list(APPEND flags -Xptxas=--warning-as-error)
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()
