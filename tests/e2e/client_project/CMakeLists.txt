cmake_minimum_required(VERSION 3.25)
project(fold_remotely CXX)

find_package(graphfold 0.1 REQUIRED)
add_executable(fold_remotely fold_remotely.cc)
target_link_libraries(fold_remotely PRIVATE graphfold::client graphfold::pipeline)
