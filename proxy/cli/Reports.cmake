# The explain and simulate commands.
set(report_sources
  explain.cpp
  simulate.cpp
  reports/chart.cpp
  reports/question.cpp
  reports/results.cpp
  reports/route_report.cpp
  reports/terminal.cpp
  reports/verdict.cpp)
list(TRANSFORM report_sources PREPEND "${CMAKE_CURRENT_LIST_DIR}/")

add_library(cli_reports STATIC ${report_sources})
target_link_libraries(cli_reports PUBLIC config exchange simulation)
