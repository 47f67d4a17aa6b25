# add_layer(NAME SOURCES... USES LIBRARIES...) builds the folder NAME. Layers use only those above them here.
function(add_layer name)
  cmake_parse_arguments(layer "" "" USES ${ARGN})
  list(TRANSFORM layer_UNPARSED_ARGUMENTS PREPEND "${name}/")
  add_library(${name} STATIC ${layer_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${layer_USES})
endfunction()

add_layer(net
  address.cpp background_thread.cpp byte_queue.cpp child_process.cpp client_certificates.cpp dial.cpp
  event_loop.cpp host_dialer.cpp linger.cpp listener.cpp name_book.cpp name_cache.cpp pipe.cpp socket.cpp
  task.cpp tls_context.cpp tls_stream.cpp watch.cpp wire.cpp
  USES policies Boost::headers OpenSSL::SSL Threads::Threads)
add_layer(message fields.cpp grpc.cpp head.cpp reply.cpp responder.cpp USES net Boost::json)
add_layer(routing path.cpp router.cpp USES message)
add_layer(telemetry
  access_log.cpp handshakes.cpp line_writer.cpp log.cpp metrics.cpp observer.cpp
  changes.cpp journal.cpp known_labels.cpp metric_families.cpp scoreboard.cpp upstream_metrics.cpp
  USES config message fmt::fmt PkgConfig::PROMETHEUS)
add_layer(status
  chronicle.cpp endpoint_troubles.cpp endpoint_watch.cpp history.cpp history_json.cpp kept_request.cpp
  overview.cpp page.cpp query.cpp recent_requests.cpp result.cpp spells.cpp status_json.cpp troubles.cpp
  watches.cpp words.cpp
  USES telemetry)
# The shared library would take 400 KiB of the idle process's memory, for the little of it that is used.
target_link_libraries(telemetry PRIVATE spdlog::spdlog_header_only)
add_layer(http1
  body.cpp chunk_reader.cpp client_connection.cpp client_request.cpp head_reader.cpp hop_fields.cpp
  line_reader.cpp parser.cpp syntax.cpp upstream_call.cpp
  USES message)
add_layer(http2
  channel.cpp client_connection.cpp client_request.cpp intake.cpp session.cpp stream_order.cpp
  upstream_call.cpp upstream_connection.cpp
  USES message PkgConfig::NGHTTP2)
add_layer(upstream
  balanced_lease.cpp balancer.cpp connection_limit.cpp descriptor_budget.cpp egress.cpp egress_dial.cpp
  health_checker.cpp health_probe.cpp pool.cpp pool_lease.cpp pool_lease_calls.cpp reserve.cpp upstream.cpp
  USES config http1 http2 telemetry)
add_layer(tracing
  collector_link.cpp exporter.cpp otlp_json.cpp span_errors.cpp span_queue.cpp spans.cpp trace.cpp
  trace_context.cpp
  USES http1 telemetry)
add_layer(exchange
  address_fields.cpp address_map.cpp addresses.cpp attempt.cpp attempt_injection.cpp attempt_outcome.cpp
  block_file.cpp caller.cpp chain.cpp command_fallback.cpp dispatcher.cpp dispatcher_moves.cpp
  event_splitter.cpp exchange.cpp request_id.cpp
  flights.cpp forwarding.cpp grpc_body.cpp grpc_fields.cpp grpc_problems.cpp grpc_scanner.cpp
  held_response.cpp inflater.cpp inspection.cpp itinerary.cpp last_attempt.cpp leg_gates.cpp problems.cpp pump.cpp
  relay.cpp replay_body.cpp resumption.cpp sdk_advice.cpp spill.cpp stream_watch.cpp
  traces.cpp url_parts.cpp
  USES routing telemetry tracing upstream ZLIB::ZLIB)
add_layer(fleet
  link.cpp membership.cpp resp.cpp store_clock.cpp store_session.cpp
  USES telemetry)
target_link_libraries(fleet PRIVATE PkgConfig::HIREDIS)
add_layer(server
  admin.cpp canvass.cpp connections.cpp control.cpp machine.cpp pairing.cpp pause_call.cpp pauses.cpp
  quota_registry.cpp registry.cpp reloader.cpp route_table.cpp server.cpp snapshot.cpp worker.cpp
  survey.cpp
  USES exchange fleet status)
target_compile_definitions(telemetry PUBLIC RETRY_PROXY_VERSION="${PROJECT_VERSION}")

include(status/page/Page.cmake)

add_library(reports STATIC
  cli/reports/chart.cpp cli/reports/egress_report.cpp cli/reports/protections_report.cpp
  cli/reports/question.cpp cli/reports/results.cpp cli/reports/route_report.cpp cli/reports/terminal.cpp
  cli/reports/verdict.cpp)
target_link_libraries(reports PUBLIC exchange simulation)

add_library(rehearsal STATIC
  cli/rehearsal/advisor.cpp cli/rehearsal/cast.cpp cli/rehearsal/patch.cpp cli/rehearsal/rehearsal.cpp
  cli/rehearsal/rehearsal_json.cpp cli/rehearsal/rehearsal_text.cpp cli/rehearsal/remedies.cpp
  cli/rehearsal/scenarios.cpp cli/rehearsal/trial.cpp)
target_link_libraries(rehearsal PUBLIC reports)

add_executable(retry-proxy
  cli/check.cpp cli/control.cpp cli/demo.cpp cli/explain.cpp cli/foreground.cpp cli/health.cpp
  cli/local_call.cpp cli/main.cpp cli/run.cpp cli/simulate.cpp cli/simulate_flags.cpp
  cli/demo/services.cpp cli/demo/story.cpp cli/demo/traffic.cpp)
target_link_libraries(retry-proxy PRIVATE server rehearsal CLI11::CLI11)
# A sanitizer must see every block freed.
if(NOT RETRY_PROXY_SANITIZE)
  target_sources(retry-proxy PRIVATE cli/allocation.cpp)
endif()

# These serve no ordinary request, and their code counts in the idle process's memory. A profile finds such
# code by itself, and their -Os copies of inline functions could then not be inlined anywhere.
if(NOT RETRY_PROXY_PROFILE)
  foreach(target config simulation reports rehearsal status retry-proxy)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
  endforeach()
endif()
