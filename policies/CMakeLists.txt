add_library(policies STATIC
  admission/breaker.cpp
  admission/circuit.cpp
  admission/circuit_watch.cpp
  admission/detours.cpp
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
  balancing/judge_evidence.cpp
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
  quota/accounts.cpp
  quota/bulletin.cpp
  quota/division.cpp
  quota/fleet_member.cpp
  quota/learned_rate.cpp
  quota/ledger.cpp
  quota/pacer.cpp
  quota/pacer_in_fleet.cpp
  quota/pacers.cpp
  quota/renewal.cpp
  quota/send_log.cpp
  quota/shared_turns.cpp
  quota/suspicion.cpp
  quota/window_room.cpp
  random.cpp
  request_kind.cpp
  retry/attempt_reports.cpp
  retry/backoff.cpp
  retry/fail_over.cpp
  retry/hint_forms.cpp
  retry/matcher.cpp
  retry/outcome.cpp
  retry/quota_ticket.cpp
  retry/request_run.cpp
  retry/request_run_at_gates.cpp
  retry/request_run_endings.cpp
  retry/retry_after.cpp
  retry/retry_run.cpp
  retry/schedule.cpp
  retry/spent_quotas.cpp
  time.cpp)
target_link_libraries(policies PUBLIC Boost::headers fmt::fmt PRIVATE PkgConfig::RE2)

add_library(simulation STATIC
  simulation/contender.cpp
  simulation/fleet.cpp
  simulation/limiter.cpp
  simulation/outage.cpp
  simulation/overload.cpp
  simulation/rate_limit.cpp
  simulation/restart.cpp
  simulation/score.cpp
  simulation/sick_replica.cpp
  simulation/world.cpp)
target_link_libraries(simulation PUBLIC policies)

# The tests simulate millions of requests, which takes minutes under a sanitizer with no optimisation.
if(RETRY_PROXY_TESTS AND RETRY_PROXY_SANITIZE)
  target_compile_options(policies PRIVATE -O1)
  target_compile_options(simulation PRIVATE -O1)
endif()
