# Warnings for the code we write, as opposed to generated code. Options structs
# are filled with designated initializers, which leave fields out on purpose. GCC takes
# each move of an absl::InlinedVector for a read of uninitialized memory.
function(graphfold_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
endfunction()

# graphfold_library(NAME FOLDER DEPENDENCY...): the library graphfold_NAME, of
# every source file in FOLDER, which may be a list.
function(graphfold_library name folder)
  list(TRANSFORM folder APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(graphfold_${name} STATIC ${sources})
  target_include_directories(graphfold_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(graphfold_${name} PUBLIC ${ARGN})
  graphfold_warnings(graphfold_${name})
  if(GRAPHFOLD_SANITIZE)
    # A project that links the installed library needs the sanitizers' runtimes too.
    target_link_options(graphfold_${name} INTERFACE -fsanitize=${GRAPHFOLD_SANITIZE})
  endif()
endfunction()
