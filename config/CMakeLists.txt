add_library(config STATIC
  address.cpp
  describe.cpp
  files.cpp
  hidden_routes.cpp
  json_text.cpp
  keys.cpp
  load.cpp
  read_backoff.cpp
  read_headers.cpp
  read_matchers.cpp
  read_on_failure.cpp
  read_protections.cpp
  read_retry.cpp
  read_routes.cpp
  read_server.cpp
  read_upstream.cpp
  report.cpp
  scalars.cpp
  schema.cpp
  section.cpp
  value.cpp
  yaml_text.cpp
  yaml_tree.cpp)
target_link_libraries(config PUBLIC policies Boost::json PRIVATE Boost::url yaml-cpp::yaml-cpp OpenSSL::Crypto)
