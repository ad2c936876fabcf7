# Links the HotCall runtime into a CMake project.
#
#   find_package(HotCall REQUIRED PATHS PREFIX)
#   hotcall_link(EDL FILE [ENCLAVE TARGET] [PROGRAM TARGET...]
#                [SEARCH_PATHS DIR...] [EXCLUDE ECALL...])
#
# hotcall_link goes after its targets, in their own CMakeLists.txt.
# sgx_edger8r must search HotCall_INCLUDE_DIR. If SGX_EDGER8R names that program when the package is
# found, the variable is changed to name a script that adds the folder.

if(CMAKE_VERSION VERSION_LESS 3.15)
  set(HotCall_FOUND FALSE)
  set(HotCall_NOT_FOUND_MESSAGE "HotCall needs CMake 3.15 or later")
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.15...3.25)

get_filename_component(HotCall_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(HotCall_INCLUDE_DIR "${HotCall_PREFIX}/include/hotcall")
include("${CMAKE_CURRENT_LIST_DIR}/installed.cmake")
if(NOT HotCall_CALLFOLD)
  set(HotCall_CALLFOLD "${HotCall_PREFIX}/share/hotcall/callfold")
endif()

if(SGX_EDGER8R AND NOT SGX_EDGER8R MATCHES "/hotcall/sgx_edger8r$")
  set(_hotcall_folder "${CMAKE_CURRENT_BINARY_DIR}/hotcall")
  # file(COPY) sets the mode in any version of CMake. configure_file() keeps it, and leaves an
  # unchanged script its date, so that nothing that depends on the script is rebuilt.
  file(WRITE "${_hotcall_folder}/text/sgx_edger8r.in"
    "#!/bin/sh\nexec '${SGX_EDGER8R}' --search-path '${HotCall_INCLUDE_DIR}' \"$@\"\n")
  file(REMOVE "${_hotcall_folder}/sgx_edger8r.in")
  file(COPY "${_hotcall_folder}/text/sgx_edger8r.in" DESTINATION "${_hotcall_folder}"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(SGX_EDGER8R "${_hotcall_folder}/sgx_edger8r")
  configure_file("${SGX_EDGER8R}.in" "${SGX_EDGER8R}" COPYONLY)
endif()

# Lets a target see the runtime's headers and the glue. The object libraries among its sources get
# them too, since projects often compile sgx_edger8r's files in one.
function(_hotcall_use_glue target glue_target glue edl)
  get_filename_component(name "${edl}" NAME_WLE)
  # These folders are searched last, so that none of the project's own headers is hidden.
  target_compile_options(${target} PRIVATE "-idirafter${HotCall_INCLUDE_DIR}" "-idirafter${glue}")
  add_dependencies(${target} ${glue_target})
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    if(source MATCHES "^\\$<TARGET_OBJECTS:([^>]+)>$")
      _hotcall_use_glue(${CMAKE_MATCH_1} ${glue_target} "${glue}" "${edl}")
    elseif(source MATCHES "(^|/)${name}_[tu]\\.c$")
      # The glue and sgx_edger8r's files must agree on every id, so new glue makes those stale.
      # A project's own rule may not even depend on the EDL.
      get_source_file_property(is_generated "${source}" GENERATED)
      if(is_generated)
        # A relative name may stand for a file that is generated in the source folder.
        get_source_file_property(location "${source}" LOCATION)
        add_custom_command(OUTPUT "${location}" APPEND
          DEPENDS "${edl}" "${glue}/${name}_gate_u.h" "${glue}/${name}_hotcall_u.h")
      endif()
    endif()
  endforeach()
endfunction()

# Puts libraries before a target's own. Setting the property suits either form of
# target_link_libraries() that the project may use, and CMake forbids mixing those.
function(_hotcall_link_first target)
  get_property(own TARGET ${target} PROPERTY LINK_LIBRARIES)
  set_property(TARGET ${target} PROPERTY LINK_LIBRARIES ${ARGN} ${own})
endfunction()

function(hotcall_link)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "EDL;ENCLAVE" "PROGRAM;SEARCH_PATHS;EXCLUDE")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_EDL OR NOT (arg_ENCLAVE OR arg_PROGRAM))
    message(FATAL_ERROR "hotcall_link takes EDL FILE, and ENCLAVE TARGET or PROGRAM TARGET or both")
  endif()
  set(targets ${arg_ENCLAVE} ${arg_PROGRAM})
  foreach(target IN LISTS targets)
    if(NOT TARGET ${target})
      message(FATAL_ERROR "hotcall_link: there is no target ${target} yet")
    endif()
    # CMake lets a rule, such as the one that runs sgx_edger8r, be extended only in its own folder.
    get_target_property(folder ${target} SOURCE_DIR)
    if(NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      message(FATAL_ERROR "hotcall_link: call it for ${target} in ${folder}/CMakeLists.txt")
    endif()
  endforeach()
  if(HotCall_BACKEND STREQUAL "simulator" AND SGX_EDGER8R AND SGX_ENCLAVE_SIGNER)
    message(FATAL_ERROR "The runtime was built for the embedded simulator: "
      "set SGX_SDK, and run `callfold runtime install ${HotCall_PREFIX}`")
  endif()
  get_filename_component(edl "${arg_EDL}" ABSOLUTE)
  get_filename_component(name "${edl}" NAME_WLE)
  get_filename_component(edl_folder "${edl}" DIRECTORY)
  list(GET targets 0 first)
  set(glue "${CMAKE_CURRENT_BINARY_DIR}/hotcall/${first}")

  set(generate ${HotCall_CALLFOLD} runtime glue "${edl}" --update
    --trusted-dir "${glue}" --untrusted-dir "${glue}")
  foreach(folder IN LISTS arg_SEARCH_PATHS edl_folder HotCall_SDK_INCLUDE_DIRS)
    get_filename_component(folder "${folder}" ABSOLUTE)
    list(APPEND generate "-I${folder}")
  endforeach()
  foreach(ecall IN LISTS arg_EXCLUDE)
    list(APPEND generate --exclude ${ecall})
  endforeach()
  # The glue is written now, so that a mistake shows early. Each build then brings it up to date,
  # since no rule knows what the EDL imports.
  execute_process(COMMAND ${generate} RESULT_VARIABLE failed ERROR_VARIABLE why)
  if(failed)
    message(FATAL_ERROR "hotcall_link cannot generate the glue (${failed}):\n${why}")
  endif()
  set(glue_target ${first}-hotcall-glue)
  add_custom_target(${glue_target} COMMAND ${generate} VERBATIM
    BYPRODUCTS "${glue}/${name}_hotcall_t.c" "${glue}/${name}_hotcall_t.h"
      "${glue}/${name}_hotcall_u.h" "${glue}/${name}_gate_u.h")
  foreach(target IN LISTS targets)
    _hotcall_use_glue(${target} ${glue_target} "${glue}" "${edl}")
  endforeach()

  if(arg_ENCLAVE)
    target_sources(${arg_ENCLAVE} PRIVATE "${glue}/${name}_hotcall_t.c")
    _hotcall_link_first(${arg_ENCLAVE}
      "${HotCall_PREFIX}/lib/libhotcall_trusted.a" ${HotCall_ENCLAVE_LDFLAGS})
  endif()
  # Whether the program needs the gate is read from the EDL, so a change to it configures anew.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${edl}")
  file(STRINGS "${edl}" gate_import REGEX "from[ \t]*\"hotcall_gate\\.edl\"")
  set(libraries "${HotCall_PREFIX}/lib/libhotcall_untrusted.a" -pthread)
  if(gate_import)
    list(PREPEND libraries "${HotCall_PREFIX}/lib/libhotcall_gate.so")
  endif()
  foreach(target IN LISTS arg_PROGRAM)
    _hotcall_link_first(${target} ${libraries})
    # A static library is not linked, so whatever links it must get these too.
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})
    endif()
  endforeach()
endfunction()

cmake_policy(POP)
