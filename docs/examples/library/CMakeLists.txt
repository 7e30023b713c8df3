cmake_minimum_required(VERSION 3.25)
project(train_atlas LANGUAGES CXX)

find_package(syncyte 0.1 REQUIRED)
add_executable(train_atlas train_atlas.cpp)
target_link_libraries(train_atlas PRIVATE syncyte::syncyte)
