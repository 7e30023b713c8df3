find_package(CURL 8.1 REQUIRED)
find_package(libdeflate CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(syncyte_io PRIVATE
  Boost::headers CURL::libcurl HDF5::HDF5 libdeflate::libdeflate_shared libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)

# These install no CMake package, or not on every system.
function(syncyte_link_codec name header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES lib${name} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_include_directories(syncyte_io SYSTEM PRIVATE "${${name}_INCLUDE_DIR}")
  target_link_libraries(syncyte_io PRIVATE "${${name}_LIBRARY}")
endfunction()
syncyte_link_codec(blosc blosc.h)
syncyte_link_codec(crc32c crc32c/crc32c.h)
syncyte_link_codec(lz4 lz4.h)
syncyte_link_codec(lzf lzf.h)
syncyte_link_codec(zstd zstd.h)
