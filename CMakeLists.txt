cmake_minimum_required(VERSION 3.20...3.31)
project(plait LANGUAGES CXX)

option(PLAIT_WERROR "Treat warnings as errors" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(FILTER sources EXCLUDE REGEX "core/(udp/|bind/udp_)")
endif()

# NOMINSIZE: the data path is in this module, so build for speed. NOSTRIP keeps profiles readable.
nanobind_add_module(_core NOMINSIZE NOSTRIP LTO NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE core)
target_compile_options(_core PRIVATE -Wall -Wextra $<$<BOOL:${PLAIT_WERROR}>:-Werror>)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  find_package(Threads REQUIRED)
  target_link_libraries(_core PRIVATE Threads::Threads)
  target_compile_definitions(_core PRIVATE PLAIT_UDP)
endif()

if(PLAIT_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${PLAIT_SANITIZE} -fno-sanitize-recover=all
                                       -O1 -g -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  target_link_options(_core PRIVATE -fsanitize=${PLAIT_SANITIZE})
  set_target_properties(_core PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
endif()

install(TARGETS _core LIBRARY DESTINATION plait)
