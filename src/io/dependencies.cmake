find_package(libdeflate CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
target_link_libraries(syncyte_io PRIVATE HDF5::HDF5 libdeflate::libdeflate_shared libzip::zip)
