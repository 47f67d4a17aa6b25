add_doctest(policies simulation
  backoff_test.cpp
  breaker_test.cpp
  circuit_test.cpp
  circuit_watch_test.cpp
  credentials_test.cpp
  fleet_test.cpp
  hold_test.cpp
  learned_limit_test.cpp
  outcome_test.cpp
  pacer_test.cpp
  pause_test.cpp
  queue_test.cpp
  quota_headers_test.cpp
  request_run_test.cpp
  retry_after_test.cpp
  retry_run_test.cpp
  roster_test.cpp
  roster_traffic_test.cpp
  schedule_test.cpp
  simulation_test.cpp
  slots_test.cpp
  throttle_test.cpp
  time_test.cpp)

# The grid plays some twenty million requests, so it has its own optimised copy of the code. It has one thread.
if(NOT RETRY_PROXY_SANITIZE STREQUAL "thread")
  set(simulator_sources "")
  foreach(library policies simulation)
    get_target_property(sources ${library} SOURCES)
    list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/policies/")
    list(APPEND simulator_sources ${sources})
  endforeach()
  add_executable(grid_test
    fail_over_grid_test.cpp grid_test.cpp overload_grid_test.cpp quota_grid_test.cpp replica_grid_test.cpp
    ../support/doctest_main.cpp ${simulator_sources})
  target_link_libraries(grid_test PRIVATE Boost::headers fmt::fmt PkgConfig::RE2 doctest::doctest)
  target_compile_options(grid_test PRIVATE -O2 -fno-sanitize=all)
  target_link_options(grid_test PRIVATE -fno-sanitize=all)
  set_source_files_properties(../support/doctest_main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # The longest tests begin first, on a core each.
  add_test(NAME hold_grid COMMAND grid_test --source-file=*/grid_test.cpp)
  add_test(NAME upstream_grids COMMAND grid_test --source-file-exclude=*/grid_test.cpp)
  set_tests_properties(hold_grid upstream_grids PROPERTIES COST 100)
endif()
