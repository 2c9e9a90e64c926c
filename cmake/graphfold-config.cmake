# Defines graphfold::client, which calls a server, and graphfold::pipeline, which
# optimizes in the process and reads and writes model files.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(hwy CONFIG)
find_dependency(Protobuf MODULE)
find_dependency(gRPC CONFIG)
find_dependency(Snappy CONFIG)

include(${CMAKE_CURRENT_LIST_DIR}/graphfold-targets.cmake)
