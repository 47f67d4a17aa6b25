# The fuzzer NAME is in NAME_fuzz.cpp, and its starting inputs are in corpus/NAME. They are objects, because a
# linker would leave out the files of a library that nothing calls by name.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
add_library(fuzz_checks OBJECT ${sources})
target_link_libraries(fuzz_checks PUBLIC server)

if(RETRY_PROXY_FUZZERS)
  add_executable(fuzzer libfuzzer_entry.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_checks)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

if(RETRY_PROXY_TESTS)
  add_executable(fuzz_replay replay.cpp)
  target_link_libraries(fuzz_replay PRIVATE fuzz_checks)
  add_test(NAME fuzz_replay COMMAND fuzz_replay "${CMAKE_CURRENT_SOURCE_DIR}/corpus")
endif()
