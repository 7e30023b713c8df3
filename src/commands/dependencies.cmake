# Label transfer's neighbour search.
find_package(nanoflann 1.5 CONFIG REQUIRED)
target_link_libraries(syncyte_commands PRIVATE nanoflann::nanoflann)
