add_doctest(policies simulation
  backoff_test.cpp
  breaker_test.cpp
  credentials_test.cpp
  hold_test.cpp
  outcome_test.cpp
  pause_test.cpp
  queue_test.cpp
  request_run_test.cpp
  retry_after_test.cpp
  retry_run_test.cpp
  schedule_test.cpp
  simulation_test.cpp
  throttle_test.cpp
  time_test.cpp)
