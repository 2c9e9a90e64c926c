function(graphfold_protos name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "MESSAGES;SERVICES;DEPENDS")
  add_library(${name} STATIC)
  if(arg_MESSAGES)
    protobuf_generate(TARGET ${name} PROTOS ${arg_MESSAGES} IMPORT_DIRS .)
  else()
    protobuf_generate(TARGET ${name} PROTOS ${arg_SERVICES} IMPORT_DIRS . LANGUAGE grpc
      GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
      PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
  endif()
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf ${arg_DEPENDS})
endfunction()

file(GLOB tf_protos CONFIGURE_DEPENDS graphfold/tf/*.proto)
file(GLOB api_protos CONFIGURE_DEPENDS graphfold/v1/*.proto)
graphfold_protos(graphfold_tf_protos MESSAGES ${tf_protos})
graphfold_protos(graphfold_api_protos MESSAGES ${api_protos})
graphfold_protos(graphfold_grpc_protos SERVICES graphfold/v1/service.proto
  DEPENDS graphfold_api_protos gRPC::grpc++)
graphfold_protos(graphfold_config_protos MESSAGES graphfold/config/pipeline_file.proto
  DEPENDS graphfold_api_protos)
graphfold_protos(graphfold_cli_protos MESSAGES graphfold/cli/output.proto
  DEPENDS graphfold_api_protos)

# What the client and the server share.
graphfold_library(transport transport graphfold_base graphfold_api_protos gRPC::grpc++ OpenSSL::SSL)
