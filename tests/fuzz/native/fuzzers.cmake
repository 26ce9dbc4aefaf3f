# Given as CMAKE_PROJECT_INCLUDE, this adds the module `_fuzzers` to the core's library.
file(GLOB fuzzers CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
cmake_language(DEFER CALL target_sources _core PRIVATE ${fuzzers})

if(CMAKE_CXX_COMPILER_ID MATCHES Clang)  # atheris's runtime lacks these two checks
  cmake_language(DEFER CALL target_compile_options _core PRIVATE -fno-sanitize=vptr,function)
endif()
