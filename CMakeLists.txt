cmake_minimum_required(VERSION 3.20...3.31)
project(plait LANGUAGES CXX)

option(PLAIT_WERROR "Treat warnings as errors" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

# CI tests the module that it has built for the wheel, and so spares a second build.
if(PLAIT_PREBUILT)
  install(PROGRAMS "${PLAIT_PREBUILT}" DESTINATION plait)
  unset(PLAIT_PREBUILT CACHE)
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and Clang may come without its scanner

# Ninja starts a compiler for every core, whatever the memory. The largest file takes 0.4 GB.
cmake_host_system_information(RESULT megabytes QUERY AVAILABLE_PHYSICAL_MEMORY)
if(EXISTS /sys/fs/cgroup/memory.max)  # a container's limit
  file(STRINGS /sys/fs/cgroup/memory.max limit REGEX "^[0-9]+$")
  if(limit AND limit LESS "${megabytes}000000")
    math(EXPR megabytes "${limit} >> 20")
  endif()
endif()
math(EXPR compilers "${megabytes} / 600")
if(compilers LESS 1)
  set(compilers 1)
endif()
set_property(GLOBAL APPEND PROPERTY JOB_POOLS compilers=${compilers})
set(CMAKE_JOB_POOL_COMPILE compilers)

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

# Half of most files' time goes on these. A compiler cache does better without them.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(_core PRIVATE <algorithm> <array> <cmath> <deque> <functional> <map>
    <memory> <optional> <span> <stdexcept> <string> <unordered_map> <variant> <vector>)
endif()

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
