# Tests Layers.cmake on a small project, which it writes into the folder SCRATCH and builds with GENERATOR.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE "${SCRATCH}")
file(WRITE "${SCRATCH}/CMakeLists.txt" "
  cmake_minimum_required(VERSION 3.25)
  project(sample LANGUAGES CXX)
  include_directories(.)
  add_subdirectory(config)
  add_subdirectory(src)
  include([[${CMAKE_CURRENT_LIST_DIR}/Layers.cmake]])")
file(WRITE "${SCRATCH}/config/CMakeLists.txt" "add_library(config STATIC load.cpp)")
file(WRITE "${SCRATCH}/src/CMakeLists.txt" "
  add_library(low STATIC low/low.cpp)
  add_library(nested STATIC low/nested/nested.cpp)
  add_library(middle STATIC middle/middle.cpp)
  add_library(high STATIC high/high.cpp)
  target_link_libraries(middle PUBLIC low)
  target_link_libraries(high PRIVATE middle)")
foreach(file config/config.hpp config/load.hpp config/load.cpp src/low/low.hpp src/low/low.cpp
             src/low/nested/nested.hpp src/low/nested/nested.cpp src/middle/middle.cpp src/high/high.hpp
             src/high/high.cpp tests/fake.hpp)
  file(WRITE "${SCRATCH}/${file}" "")
endforeach()
execute_process(COMMAND "${CMAKE_COMMAND}" -S "${SCRATCH}" -B "${SCRATCH}/build" -G "${GENERATOR}"
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)

# Builds the lowest library with one include in the file, and expects that complaint, or none.
function(expect file include complaint)
  # The build goes by modification times, which are too coarse to tell one case from the last at once.
  execute_process(COMMAND "${CMAKE_COMMAND}" -E sleep 0.05)
  file(WRITE "${SCRATCH}/${file}" "#include ${include}\n")
  execute_process(COMMAND "${CMAKE_COMMAND}" --build "${SCRATCH}/build" --target low
                  RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  file(WRITE "${SCRATCH}/${file}" "")
  if(NOT complaint AND failed)
    message(SEND_ERROR "${file} should be free to include ${include}:\n${output}")
  elseif(complaint AND NOT (failed AND output MATCHES "${file}: error: [^\n]*${complaint}"))
    message(SEND_ERROR "${file} includes ${include}, which should fail with \"${complaint}\":\n${output}")
  endif()
endfunction()

expect(src/high/high.cpp [["src/low/low.hpp"]] "")
expect(src/low/low.cpp [["src/high/high.hpp"]] "includes src/high/high.hpp, but low does not link high")
expect(src/low/low.cpp [["config/config.hpp"]] "")
expect(src/low/low.cpp [["config/load.hpp"]] "low does not link config")
expect(src/low/low.hpp [["../high/high.hpp"]] "low does not link high")
expect(src/low/low.hpp <src/high/high.hpp> "low does not link high")
expect(src/low/low.cpp [["src/low/nested/nested.hpp"]] "low does not link nested")
expect(src/low/low.cpp [["tests/fake.hpp"]] "belongs to no library")
expect(src/low/low.cpp <cstddef> "")
expect(src/low/new_folder/new.hpp [["src/high/high.hpp"]] "low does not link high")
