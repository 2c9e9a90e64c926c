# `cmake --install`, and the Debian packages that `cpack` makes of its two components.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS graphfold graphfold-server COMPONENT programs)
install(FILES deploy/systemd/graphfold-server.service DESTINATION lib/systemd/system
  COMPONENT programs)
install(DIRECTORY protos/graphfold/v1 DESTINATION ${CMAKE_INSTALL_DATADIR}/graphfold/protos/graphfold
  COMPONENT programs)

# Exports `target` as graphfold::NAME, with every library of ours that it links.
set(include_dir ${CMAKE_INSTALL_INCLUDEDIR}/graphfold)
function(graphfold_export target)
  get_target_property(exported ${target} EXPORT_NAME)
  if(exported)
    return()
  endif()
  string(REPLACE graphfold_ "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${target} INTERFACE cxx_std_20)
  install(TARGETS ${target} EXPORT graphfold-targets
    ARCHIVE COMPONENT development INCLUDES DESTINATION ${include_dir})
  get_target_property(dependencies ${target} INTERFACE_LINK_LIBRARIES)
  list(FILTER dependencies INCLUDE REGEX "^graphfold_")
  foreach(dependency IN LISTS dependencies)
    graphfold_export(${dependency})
  endforeach()
endfunction()
graphfold_export(graphfold_client)
graphfold_export(graphfold_pipeline)

# The headers that a caller of the client or of Optimize() needs.
file(GLOB base_headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS passes/base/*.h)
foreach(header ${base_headers} client/client.h passes/io/model_bytes.h passes/io/model_files.h
    passes/pipeline/optimize.h passes/pipeline/verify.h protos/transport/call_tags.h
    protos/transport/credential_files.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${include_dir}/${folder} COMPONENT development)
endforeach()
# Programs written against 0.1.0 include that last header by this path.
file(CONFIGURE OUTPUT forwarding/credential_files.h
  CONTENT "#include \"protos/transport/credential_files.h\"\n")
install(FILES ${PROJECT_BINARY_DIR}/forwarding/credential_files.h
  DESTINATION ${include_dir}/server/transport COMPONENT development)
install(DIRECTORY ${PROJECT_BINARY_DIR}/protos/graphfold/v1 DESTINATION ${include_dir}/graphfold
  COMPONENT development FILES_MATCHING PATTERN "*.pb.h" PATTERN "*.grpc.pb.h" EXCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/graphfold)
# A program written against any earlier release keeps working.
write_basic_package_version_file(graphfold-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT graphfold-targets NAMESPACE graphfold:: DESTINATION ${package_dir}
  COMPONENT development)
install(FILES cmake/graphfold-config.cmake ${PROJECT_BINARY_DIR}/graphfold-config-version.cmake
  DESTINATION ${package_dir} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "graphfold maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "optimizer for TensorFlow graphs")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME graphfold)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "The command line, and the gRPC server with its systemd unit.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libgraphfold-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The C++ client library, with its CMake package.")
# gRPC's CMake package does not load without its code generator.
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "libabsl-dev, libgrpc++-dev, libhwy-dev, libisal-dev, \
libprotobuf-dev, libsnappy-dev, libssl-dev, libzip-dev, pkg-config, protobuf-compiler-grpc")
include(CPack)
