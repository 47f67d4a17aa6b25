find_package(doctest CONFIG REQUIRED)

add_library(doctest_main STATIC support/doctest_main.cpp)
target_link_libraries(doctest_main PUBLIC doctest::doctest)
target_compile_definitions(doctest_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                               RETRY_PROXY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# add_doctest(NAME LIBRARY SOURCES...) builds NAME_test and registers it with CTest.
function(add_doctest name library)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE ${library} doctest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

add_subdirectory(policies)
add_subdirectory(config)
add_subdirectory(codecs)
add_subdirectory(proxy)
add_subdirectory(status)

add_test(NAME layers COMMAND "${CMAKE_COMMAND}" "-DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/layers"
                             "-DGENERATOR=${CMAKE_GENERATOR}" -P "${PROJECT_SOURCE_DIR}/cmake/LayersTest.cmake")
