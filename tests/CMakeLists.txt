find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# graphfold_test(NAME FOLDER DEPENDENCY...): the program NAME_test, of every
# source file in FOLDER. Test code is not optimized, which halves its build time.
function(graphfold_test name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock_main)
  graphfold_warnings(${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

graphfold_library(test_support support graphfold_io $<TARGET_NAME_IF_EXISTS:graphfold_pipeline>
  GTest::gmock)
target_compile_options(graphfold_test_support PRIVATE -O0)

graphfold_test(base base graphfold_base)
graphfold_test(kernels kernels graphfold_test_support)
graphfold_test(transform_graph transform_graph graphfold_test_support)
graphfold_test(graph graph graphfold_test_support)
graphfold_test(io io graphfold_random_graphs)
graphfold_test(training training graphfold_test_support)

find_package(benchmark CONFIG REQUIRED)
add_executable(scale_benchmark bench/scale_benchmark.cc)
target_link_libraries(scale_benchmark PRIVATE graphfold_kernels benchmark::benchmark)
graphfold_warnings(scale_benchmark)

graphfold_library(random_graphs random_graphs graphfold_test_support)
target_compile_options(graphfold_random_graphs PRIVATE -O0)
add_executable(write_random_graphs random_graphs/main.cc)
target_link_libraries(write_random_graphs PRIVATE graphfold_random_graphs)
graphfold_warnings(write_random_graphs)

if(TARGET graphfold_server)
  graphfold_test(scheduler scheduler graphfold_scheduler)
  graphfold_test(server server graphfold_server graphfold_client)
  add_executable(grpc_benchmark bench/grpc_benchmark.cc)
  target_link_libraries(grpc_benchmark PRIVATE graphfold_client graphfold_server graphfold_io)
  graphfold_warnings(grpc_benchmark)
endif()
