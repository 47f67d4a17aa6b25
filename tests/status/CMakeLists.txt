add_doctest(status status
  history_test.cpp
  overview_test.cpp
  recent_requests_test.cpp
  troubles_test.cpp
  verdict_grid_test.cpp)
