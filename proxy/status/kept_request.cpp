#include "proxy/status/kept_request.hpp"

#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>

#include "policies/grpc_status.hpp"
#include "proxy/status/words.hpp"
#include "proxy/telemetry/access_log.hpp"

namespace retry_proxy::status {
namespace {

constexpr std::size_t longest_text = 256;

std::int64_t rounded_ms(Elapsed time) { return std::chrono::round<Duration>(time).count(); }

void add_text(boost::json::object& object, std::string_view key, std::string_view text) {
  if (!text.empty()) object[key] = clipped(text, longest_text);
}

void add_waits(boost::json::object& object, std::string_view key, const Waits& waits) {
  boost::json::object times;
  for (const auto& [cause, time] : wait_causes) {
    if (rounded_ms(waits.*time) > 0) times[cause] = rounded_ms(waits.*time);
  }
  if (!times.empty()) object[key] = std::move(times);
}

boost::json::object attempt_of(const AttemptNote& note) {
  boost::json::object attempt;
  attempt["number"] = note.number;
  attempt["outcome"] = outcome_of(note.facts);
  attempt["label"] = note.label;
  add_text(attempt, "upstream", note.facts.upstream);
  add_text(attempt, "address", note.facts.address);
  attempt["began_ms"] = rounded_ms(note.began);
  attempt["duration_ms"] = rounded_ms(note.facts.took);
  add_waits(attempt, "waited_ms", note.before);
  const std::pair<std::string_view, bool> marks[] = {
      {"hinted", note.hinted}, {"hedge", note.hedge},          {"probe", note.probe},
      {"echo", note.echo},     {"fallback", note.is_fallback}, {"injected", note.facts.injected}};
  for (const auto& [mark, is_set] : marks) {
    if (is_set) attempt[mark] = true;
  }
  return attempt;
}

// Attempts that race overlap, and each moment counts once.
Elapsed time_in_attempts(const RequestRecord& record) {
  Elapsed total{0};
  Elapsed covered{0};
  for (const AttemptNote& note : record.notes) {
    const Elapsed end = std::max(covered, note.began + note.facts.took);
    total += end - std::max(covered, note.began);
    covered = end;
  }
  return total;
}

}  // namespace

std::size_t KeptRequest::size() const {
  return sizeof(KeptRequest) + id.capacity() + trace_id.capacity() + route.capacity() + path.capacity() +
         json.capacity();
}

KeptRequest keep(const RequestHead& request, const RequestRecord& record, Elapsed took, WallTime now) {
  KeptRequest kept{clipped(record.id, longest_text), std::string(trace_id_of(request)),
                   std::string(record.route), clipped(request.path(), longest_text), result_of(record)};
  boost::json::object object;
  object["time"] = timestamp(now);
  add_text(object, "id", kept.id);
  add_text(object, "trace_id", kept.trace_id);
  object["method"] = clipped(request.method, 32);
  object["path"] = kept.path;
  object["route"] = kept.route;
  object["result"] = name_of(kept.result);
  object["status"] = record.status;
  if (record.grpc_status) object["grpc_status"] = grpc_status_label(*record.grpc_status);
  object["duration_ms"] = rounded_ms(took);
  if (record.answered) object["answered_ms"] = rounded_ms(*record.answered);
  object["in_attempts_ms"] = rounded_ms(time_in_attempts(record));
  add_waits(object, "waited_ms", record.waited);
  add_waits(object, "waited_last_ms", record.after_attempts);
  if (record.stop) object["stop"] = name_of(*record.stop);
  add_text(object, "fallback", record.extras->fallback);
  if (rounded_ms(record.extras->command_took) > 0)
    object["command_ms"] = rounded_ms(record.extras->command_took);
  add_text(object, "fail_over", record.extras->fail_over);
  add_text(object, "error", record.extras->error);

  constexpr std::size_t half = KeptRequest::most_attempts / 2;
  const std::size_t noted = record.notes.size();
  object["attempt_count"] = std::max<std::size_t>(noted, record.attempts);
  boost::json::array& attempts = object["attempts"].emplace_array();
  for (std::size_t i = 0; i < noted; ++i) {
    if (i < half || i + half >= noted) attempts.emplace_back(attempt_of(record.notes[i]));
  }
  const std::string text = boost::json::serialize(object);
  kept.json = text.substr(1, text.size() - 2);
  return kept;
}

}  // namespace retry_proxy::status
