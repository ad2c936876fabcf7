cmake_minimum_required(VERSION 3.15)
project(Tally C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(SGX_EDGER8R $ENV{SIM_EDGER8R})
# The package is found here.
set(edl ${PROJECT_SOURCE_DIR}/Enclave/Tally.edl)
foreach(name CFLAGS APP_LDFLAGS ENCLAVE_LDFLAGS)
  separate_arguments(${name} UNIX_COMMAND $ENV{SIM_${name}})
endforeach()
add_compile_options(-g -Wall -Wextra -Werror ${CFLAGS})
include_directories(Include ${PROJECT_BINARY_DIR})

add_custom_command(OUTPUT Tally_t.c Tally_t.h
  COMMAND ${SGX_EDGER8R} --trusted ${edl} DEPENDS ${SGX_EDGER8R} ${edl})
add_library(enclave MODULE Enclave/tally.c Tally_t.c)
set_target_properties(enclave PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
target_link_libraries(enclave PRIVATE ${ENCLAVE_LDFLAGS})

add_custom_command(OUTPUT Tally_u.c Tally_u.h
  COMMAND ${SGX_EDGER8R} --untrusted ${edl})
add_library(proxies OBJECT Tally_u.c)
add_executable(app App/main.c $<TARGET_OBJECTS:proxies>)
target_link_libraries(app ${APP_LDFLAGS})
