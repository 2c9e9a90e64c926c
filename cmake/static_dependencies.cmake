# Loading gRPC, protobuf and Abseil as some fifty shared libraries takes longer than
# optimizing most models, so their imported targets are pointed at the archives that lie
# beside them. OpenSSL stays shared, to get the system's security updates.
option(GRAPHFOLD_STATIC_DEPENDENCIES "Link gRPC, protobuf and Abseil statically" ON)

if(GRAPHFOLD_STATIC_DEPENDENCIES)
  get_directory_property(imported IMPORTED_TARGETS)
  list(FILTER imported INCLUDE REGEX "^(absl|gRPC|protobuf)::")
  foreach(target IN LISTS imported)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "SHARED_LIBRARY|UNKNOWN_LIBRARY")
      continue()
    endif()
    set(properties IMPORTED_LOCATION IMPORTED_LOCATION_RELEASE IMPORTED_LOCATION_NONE)
    foreach(property IN LISTS properties)
      get_target_property(location ${target} ${property})
      if(location)
        string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${location})
        set_target_properties(${target} PROPERTIES ${property} ${archive})
      endif()
    endforeach()
  endforeach()
endif()
