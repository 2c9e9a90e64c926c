cmake_minimum_required(VERSION 3.25)
project(graphfold VERSION 0.2.0 LANGUAGES CXX)

option(GRAPHFOLD_TESTS "Build the tests and benchmarks" ON)

include(cmake/settings.cmake)
include(cmake/targets.cmake)

find_package(absl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(Protobuf MODULE REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(Snappy CONFIG REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
include(cmake/static_dependencies.cmake)

add_subdirectory(protos)
add_subdirectory(passes)
add_subdirectory(server)
add_subdirectory(client)
include(cmake/install.cmake)

if(GRAPHFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
