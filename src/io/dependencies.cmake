find_package(aws-c-auth CONFIG REQUIRED)
find_package(CURL 8.1 REQUIRED)
find_package(libdeflate CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(syncyte_io PRIVATE
  AWS::aws-c-auth AWS::aws-c-common AWS::aws-c-http AWS::aws-c-io AWS::aws-c-sdkutils
  Boost::headers CURL::libcurl HDF5::HDF5
  libdeflate::libdeflate_shared libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB ${CMAKE_DL_LIBS})

# These install no CMake package, or not on every system.
function(syncyte_link_codec name header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES lib${name} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_include_directories(syncyte_io SYSTEM PRIVATE "${${name}_INCLUDE_DIR}")
  target_link_libraries(syncyte_io PRIVATE "${${name}_LIBRARY}")
endfunction()
syncyte_link_codec(blosc blosc.h)
syncyte_link_codec(blosc2 blosc2.h)
syncyte_link_codec(bz2 bzlib.h)
syncyte_link_codec(charls charls/charls.h)
syncyte_link_codec(crc32c crc32c/crc32c.h)
syncyte_link_codec(lz4 lz4.h)
syncyte_link_codec(lzf lzf.h)
syncyte_link_codec(zstd zstd.h)

# zfp is loaded only for a file that needs it, since it brings an OpenMP runtime, which may bind the main thread.
find_path(zfp_INCLUDE_DIR zfp.h REQUIRED)
target_include_directories(syncyte_io SYSTEM PRIVATE "${zfp_INCLUDE_DIR}")
# The headers of the two Bloscs cannot be in one unit.
set_source_files_properties(io/bytes/plugin_codecs.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The C library has iconv too. But where GNU's is installed beside the other libraries, its header is the one found.
find_library(iconv_LIBRARY iconv)
if(iconv_LIBRARY)
  target_link_libraries(syncyte_io PRIVATE "${iconv_LIBRARY}")
endif()
