add_library(policies STATIC
  admission/breaker.cpp
  admission/circuit.cpp
  admission/growth_watch.cpp
  admission/hint_pauses.cpp
  admission/holding_breaker.cpp
  admission/intake.cpp
  admission/knee.cpp
  admission/learned_limit.cpp
  admission/pause.cpp
  admission/queue.cpp
  admission/release_window.cpp
  admission/shed_watch.cpp
  admission/slots.cpp
  admission/streak.cpp
  admission/target.cpp
  admission/throttle.cpp
  admission/waiting_room.cpp
  admission/widening.cpp
  balancing/conduct.cpp
  balancing/judge.cpp
  balancing/pace.cpp
  balancing/request_kinds.cpp
  balancing/roster.cpp
  balancing/tiers.cpp
  credentials.cpp
  date.cpp
  pattern.cpp
  quota/quota_field.cpp
  quota/quota_headers.cpp
  quota/quota_terms.cpp
  quota/report_list.cpp
  random.cpp
  request_kind.cpp
  retry/backoff.cpp
  retry/hint_forms.cpp
  retry/matcher.cpp
  retry/outcome.cpp
  retry/request_run.cpp
  retry/retry_after.cpp
  retry/retry_run.cpp
  retry/schedule.cpp
  retry/spent_quotas.cpp
  time.cpp)
target_link_libraries(policies PUBLIC Boost::headers fmt::fmt PRIVATE PkgConfig::RE2)

add_library(simulation STATIC
  simulation/contender.cpp
  simulation/outage.cpp
  simulation/overload.cpp
  simulation/restart.cpp
  simulation/score.cpp
  simulation/sick_replica.cpp
  simulation/world.cpp)
target_link_libraries(simulation PUBLIC policies)
