add_doctest(proxy server
  ../support/rig.cpp
  agreement_test.cpp
  balancer_test.cpp
  bodies_test.cpp
  chain_test.cpp
  concurrency_test.cpp
  connection_limit_test.cpp
  detours_test.cpp
  fail_over_test.cpp
  failure_at_every_step_test.cpp
  fleet_link_test.cpp
  forwarding_test.cpp
  handover_test.cpp
  idempotency_key_test.cpp
  machine_test.cpp
  net_test.cpp
  parser_test.cpp
  pool_test.cpp
  protections_test.cpp
  rate_limit_test.cpp
  reload_test.cpp
  retrying_test.cpp
  routing_test.cpp
  sdk_advice_test.cpp
  stream_test.cpp
  stream_watch_test.cpp)
target_link_libraries(proxy_test PRIVATE reports)
