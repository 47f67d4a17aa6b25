add_library(config STATIC
  address.cpp
  authorities.cpp
  emit/describe.cpp
  emit/schema.cpp
  load.cpp
  no_proxy.cpp
  placeholders.cpp
  quota_key.cpp
  rate.cpp
  read/egress.cpp
  read/fault.cpp
  read/foreign_syntax.cpp
  read/hidden_routes.cpp
  read/log.cpp
  read/matchers.cpp
  read/on_failure.cpp
  read/quotas.cpp
  read/replicas.cpp
  read/retry.cpp
  read/routes.cpp
  read/server.cpp
  read/stream.cpp
  read/table.cpp
  read/tracing.cpp
  read/types.cpp
  read/upstream.cpp
  read/value.cpp
  report.cpp
  scalars.cpp
  yaml/text.cpp
  yaml/tree.cpp)
target_link_libraries(config PUBLIC policies Boost::json PRIVATE Boost::url yaml-cpp::yaml-cpp OpenSSL::Crypto)
# This runs only at a load, and its code counts in the idle process's memory.
target_compile_options(config PRIVATE $<$<CONFIG:Release>:-Os>)
