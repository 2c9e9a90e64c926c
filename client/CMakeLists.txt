graphfold_library(client . graphfold_transport absl::random_random)
add_subdirectory(cli)
