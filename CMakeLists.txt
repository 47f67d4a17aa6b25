cmake_minimum_required(VERSION 3.25)
project(retry-proxy VERSION 0.1.0 DESCRIPTION "HTTP reverse proxy that retries safely" LANGUAGES CXX)

option(RETRY_PROXY_TESTS "Build the tests" OFF)
option(RETRY_PROXY_FUZZERS "Build the libFuzzer targets (needs clang)" OFF)
set(RETRY_PROXY_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
set(RETRY_PROXY_PROFILE "" CACHE STRING "The step of a profile-guided build with GCC: record or use")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(policies)
add_subdirectory(config)
add_subdirectory(proxy)
include(cmake/Layers.cmake)
include(cmake/Packaging.cmake)

if(RETRY_PROXY_TESTS)
  include(cmake/Alone.cmake)
  enable_testing()
  add_subdirectory(tests)
endif()

if(RETRY_PROXY_TESTS OR RETRY_PROXY_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
