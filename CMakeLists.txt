cmake_minimum_required(VERSION 3.21)
project(weft
  VERSION 0.1.0
  DESCRIPTION "A libfabric provider over shared memory and TCP"
  LANGUAGES C CXX)

option(WEFT_BUILD_COMMAND "Build the weft command as well as the provider" ON)
option(WEFT_FUZZ "Build only the libraries and the libFuzzer targets (needs clang)" OFF)
option(WEFT_LINT "Write compile commands for clang-tidy, in a few large units" OFF)
option(WEFT_WERROR "Treat compiler warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(CTest)
include(cmake/toolchain.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(libfabric REQUIRED IMPORTED_TARGET libfabric>=1.17)
pkg_check_modules(libsodium REQUIRED IMPORTED_TARGET libsodium)
find_package(Boost 1.66 REQUIRED)
include(cmake/layout.cmake)

add_subdirectory(src/os)
add_subdirectory(src/link)
add_subdirectory(src/core)
if(NOT WEFT_FUZZ)
  add_subdirectory(src/ofi)
endif()
if(WEFT_BUILD_COMMAND AND NOT WEFT_FUZZ)
  add_subdirectory(src/pmi)
  add_subdirectory(src/cli)
endif()
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
if(WEFT_LINT)
  include(cmake/lint.cmake)
endif()

include(cmake/manual.cmake)
include(cmake/package.cmake)
