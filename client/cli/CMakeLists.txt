find_package(CLI11 CONFIG REQUIRED)

graphfold_library(cli . graphfold_pipeline graphfold_client CLI11::CLI11)

add_executable(graphfold main.cc)
target_link_libraries(graphfold PRIVATE graphfold_cli)
graphfold_warnings(graphfold)
