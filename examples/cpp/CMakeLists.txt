cmake_minimum_required(VERSION 3.16)
project(ColumnMean LANGUAGES CXX)

if(NOT TARGET Stoker::loader)  # it is there already within Stoker's own build
  find_package(Stoker 0.1 REQUIRED)
endif()
add_executable(column_mean column_mean.cc)
target_link_libraries(column_mean PRIVATE Stoker::loader)
