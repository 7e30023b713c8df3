# hwloc installs no CMake package. Open MPI and MPICH both bring it.
find_path(hwloc_INCLUDE_DIR hwloc.h REQUIRED)
find_library(hwloc_LIBRARY hwloc REQUIRED)
target_include_directories(syncyte_core SYSTEM PRIVATE "${hwloc_INCLUDE_DIR}")
target_link_libraries(syncyte_core PRIVATE "${hwloc_LIBRARY}")
