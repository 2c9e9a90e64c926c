find_package(CLI11 CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

graphfold_library(scheduler scheduler graphfold_base Threads::Threads)
graphfold_library(server . graphfold_pipeline graphfold_transport graphfold_scheduler
  graphfold_grpc_protos gRPC::grpc++_reflection absl::random_random
  CLI11::CLI11 prometheus-cpp::pull spdlog::spdlog)

add_executable(graphfold-server main.cc)
target_link_libraries(graphfold-server PRIVATE graphfold_server)
graphfold_warnings(graphfold-server)
