add_library(policies STATIC
  admission/breaker.cpp
  admission/queue.cpp
  admission/release_window.cpp
  admission/target.cpp
  admission/throttle.cpp
  backoff.cpp
  credentials.cpp
  date.cpp
  grpc_status.cpp
  hint_forms.cpp
  matcher.cpp
  outcome.cpp
  pattern.cpp
  quota_headers.cpp
  random.cpp
  retry/request_run.cpp
  retry_after.cpp
  retry_run.cpp
  schedule.cpp
  time.cpp)
target_link_libraries(policies PUBLIC fmt::fmt PRIVATE PkgConfig::RE2)

add_library(simulation STATIC
  simulation/contender.cpp
  simulation/outage.cpp
  simulation/restart.cpp
  simulation/score.cpp)
target_link_libraries(simulation PUBLIC policies)
