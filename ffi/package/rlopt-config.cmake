# find_package(rlopt) defines:
#   rlopt::runtime          the static library
#   rlopt::runtime_shared   the shared library
#   rlopt_embed(TARGET NAME FILE)
#                           gives TARGET a header NAME.h that holds a .rlopt file as the array NAME

get_filename_component(_rlopt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET rlopt::runtime)
  add_library(rlopt::runtime STATIC IMPORTED)
  set_target_properties(rlopt::runtime PROPERTIES
    IMPORTED_LOCATION "${_rlopt_prefix}/lib/librlopt_runtime.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_rlopt_prefix}/include")
  add_library(rlopt::runtime_shared SHARED IMPORTED)
  set_target_properties(rlopt::runtime_shared PROPERTIES
    IMPORTED_LOCATION "${_rlopt_prefix}/lib/librlopt_runtime.so.1"
    IMPORTED_SONAME librlopt_runtime.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_rlopt_prefix}/include")
  add_executable(rlopt::rlopt IMPORTED)
  set_target_properties(rlopt::rlopt PROPERTIES IMPORTED_LOCATION "${_rlopt_prefix}/bin/rlopt")
endif()
unset(_rlopt_prefix)

function(rlopt_embed target name file)
  get_filename_component(file "${file}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/rlopt_embed/${target}")
  add_custom_command(OUTPUT "${folder}/${name}.h"
    COMMAND rlopt::rlopt embed "${file}" --name "${name}" -o "${folder}/${name}.h"
    DEPENDS "${file}" VERBATIM)
  target_sources(${target} PRIVATE "${folder}/${name}.h")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
