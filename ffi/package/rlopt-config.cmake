# find_package(rlopt) defines:
#   rlopt_optimize(TARGET ...)
#                           builds TARGET with rlopt's policies; rlopt-optimize.cmake has the options
#   rlopt::runtime          the static library
#   rlopt::runtime_shared   the shared library
#   rlopt_embed(TARGET NAME FILE)
#                           gives TARGET a header NAME.h that holds a .rlopt file as the array NAME

get_filename_component(_rlopt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET rlopt::rlopt)
  add_executable(rlopt::rlopt IMPORTED)
  set_target_properties(rlopt::rlopt PROPERTIES IMPORTED_LOCATION "${_rlopt_prefix}/bin/rlopt")
endif()
# `cargo install` brings no libraries.
if(NOT TARGET rlopt::runtime AND EXISTS "${_rlopt_prefix}/lib/librlopt_runtime.a")
  add_library(rlopt::runtime STATIC IMPORTED)
  set_target_properties(rlopt::runtime PROPERTIES
    IMPORTED_LOCATION "${_rlopt_prefix}/lib/librlopt_runtime.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_rlopt_prefix}/include")
  if(NOT CMAKE_SYSTEM_NAME MATCHES "^Generic")
    add_library(rlopt::runtime_shared SHARED IMPORTED)
    set_target_properties(rlopt::runtime_shared PROPERTIES
      IMPORTED_LOCATION "${_rlopt_prefix}/lib/librlopt_runtime.so.1"
      IMPORTED_SONAME librlopt_runtime.so.1
      INTERFACE_INCLUDE_DIRECTORIES "${_rlopt_prefix}/include")
  endif()
endif()
unset(_rlopt_prefix)

# The functions keep the policies that are set here, whatever a project's own are.
cmake_policy(PUSH)
cmake_policy(VERSION 3.5...3.21)
include("${CMAKE_CURRENT_LIST_DIR}/rlopt-optimize.cmake" NO_POLICY_SCOPE)
cmake_policy(POP)

function(rlopt_embed target name file)
  get_filename_component(file "${file}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/rlopt_embed/${target}")
  add_custom_command(OUTPUT "${folder}/${name}.h"
    COMMAND rlopt::rlopt embed "${file}" --name "${name}" -o "${folder}/${name}.h"
    DEPENDS "${file}" VERBATIM)
  target_sources(${target} PRIVATE "${folder}/${name}.h")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
