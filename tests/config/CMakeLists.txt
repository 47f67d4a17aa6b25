add_doctest(config config
  address_test.cpp
  backoff_test.cpp
  egress_test.cpp
  errors_test.cpp
  foreign_syntax_test.cpp
  inheritance_test.cpp
  keys_test.cpp
  loading.cpp
  quotas_test.cpp
  retry_test.cpp
  routes_test.cpp
  server_test.cpp
  table_test.cpp
  tracing_test.cpp
  typing_test.cpp
  upstream_test.cpp
  watching_test.cpp)
