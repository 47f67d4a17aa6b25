add_custom_target(fuzzers)

# add_fuzzer(NAME LIBRARY) builds NAME_fuzz. Its starting inputs are in corpus/NAME.
function(add_fuzzer name library)
  add_executable(${name}_fuzz ${name}_fuzz.cpp)
  target_link_libraries(${name}_fuzz PRIVATE ${library})
  target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzz)
endfunction()

# Only the part of the proxy that parses, which spares an instrumented build of all the rest.
set(parsing
  exchange/address_fields.cpp exchange/address_map.cpp exchange/addresses.cpp exchange/event_splitter.cpp
  exchange/inflater.cpp exchange/stream_watch.cpp exchange/url_parts.cpp http1/chunk_reader.cpp
  http1/head_reader.cpp http1/hop_fields.cpp http1/line_reader.cpp http1/parser.cpp http1/syntax.cpp
  message/fields.cpp message/grpc.cpp message/head.cpp net/byte_queue.cpp routing/path.cpp routing/router.cpp
  tracing/trace_context.cpp)
list(TRANSFORM parsing PREPEND "${PROJECT_SOURCE_DIR}/proxy/")
add_library(parsing STATIC ${parsing})
target_link_libraries(parsing PUBLIC policies Boost::json ZLIB::ZLIB)

add_fuzzer(addresses parsing)
add_fuzzer(config config)
add_fuzzer(events parsing)
add_fuzzer(hints policies)
add_fuzzer(http1_request parsing)
add_fuzzer(http1_response parsing)
add_fuzzer(path parsing)
add_fuzzer(trace_context parsing)
add_fuzzer(units config)
