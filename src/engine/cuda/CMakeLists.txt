# CUDA is a language only in this folder: the tests compile the same kernels as C++.
set(CMAKE_CUDA_ARCHITECTURES 75)
set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
enable_language(CUDA)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${syncyte_compile_options}>")

include(module.cmake)
syncyte_add_cuda_module(syncyte_cuda MODULE)
target_link_libraries(syncyte_cuda PRIVATE syncyte_network)
target_link_options(syncyte_cuda PRIVATE -Wl,--no-undefined)
cmake_path(GET CUBLAS_LIBRARY PARENT_PATH cublas_folder)
cmake_path(GET NCCL_LIBRARY PARENT_PATH nccl_folder)
set_property(TARGET syncyte_cuda APPEND PROPERTY INSTALL_RPATH "${nccl_folder}" "${cublas_folder}")
