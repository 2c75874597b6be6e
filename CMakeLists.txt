cmake_minimum_required(VERSION 3.25)
project(treadle VERSION 0.1.0 LANGUAGES CXX)

option(TREADLE_BUILD_EXAMPLES "Build the examples, as the tests also do" OFF)
option(TREADLE_BUILD_PYTHON "Build the Python extension" OFF)
option(TREADLE_BUILD_TESTS "Build the native tests" OFF)
option(TREADLE_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/dependencies.cmake)

add_library(treadle_options INTERFACE)
# Contraction is off so that a result never depends on what the compiler chose to fuse.
target_compile_options(treadle_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-sign-compare -ffp-contract=off -fno-math-errno
  -fno-semantic-interposition $<$<BOOL:${TREADLE_WARNINGS_AS_ERRORS}>:-Werror>)

add_subdirectory(src)
include(cmake/install.cmake)
if(TREADLE_BUILD_EXAMPLES OR TREADLE_BUILD_TESTS)
  add_subdirectory(examples)
endif()
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(bench)
endif()
if(TREADLE_BUILD_PYTHON)
  add_subdirectory(frontends/python)
endif()
if(TREADLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/native)
endif()
