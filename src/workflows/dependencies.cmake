# Label transfer's neighbour search.
find_package(nanoflann 1.5 CONFIG REQUIRED)
target_link_libraries(syncyte_workflows PRIVATE nanoflann::nanoflann)

include("${CMAKE_CURRENT_LIST_DIR}/report/report.cmake")
