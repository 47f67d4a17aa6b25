#include "policies/quota/bulletin.hpp"

#include <algorithm>
#include <boost/endian/arithmetic.hpp>
#include <cstring>

namespace retry_proxy {
namespace {

namespace endian = boost::endian;

constexpr std::uint8_t bulletin_version = 1;
constexpr std::int32_t no_time = INT32_MIN;
constexpr float largest_amount = 1e15F;
constexpr double largest_phase = 1e18;

// These have no padding, and the same bytes on every machine.
struct HeadRecord {
  endian::little_uint8_t version;
  endian::little_uint64_t member;
  endian::little_uint16_t callers, pauses;
};
struct CallerRecord {
  endian::little_uint64_t upstream, caller;
  endian::little_float32_t sent, recent_rate, waiting, rate;
  endian::little_float64_t phase;  // negative: none
  endian::little_int32_t sent_at, paused_until, refused_at;
};
struct PauseRecord {
  endian::little_uint64_t route, scope;
  endian::little_int32_t until;
};

template <class Record>
void append_record(std::string& bytes, const Record& record) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
}

template <class Record>
Record take_record(std::string_view& bytes) {
  Record record;
  std::memcpy(&record, bytes.data(), sizeof record);
  bytes.remove_prefix(sizeof record);
  return record;
}

std::int32_t offset_of(TimePoint time, TimePoint base) {
  if (time == at_once) return no_time;
  const std::int64_t offset = std::chrono::round<Duration>(time - base).count();
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(offset, no_time + 1, INT32_MAX));
}

TimePoint time_at(std::int32_t offset, TimePoint base) {
  return offset == no_time ? at_once : base + Duration{offset};
}

// One number out of range would have the others pass over the whole bulletin, with all its callers.
float bounded_amount(double value) { return static_cast<float>(std::min<double>(value, largest_amount)); }
double bounded_phase(std::optional<double> phase) { return phase && *phase <= largest_phase ? *phase : -1; }

bool is_sound(const CallerRecord& record) {
  const auto is_amount = [](float value) { return value >= 0 && value <= largest_amount; };
  return is_amount(record.sent) && is_amount(record.recent_rate) && is_amount(record.waiting) &&
         is_amount(record.rate) && record.phase <= largest_phase &&
         (record.sent == 0 || record.sent_at != no_time);
}

}  // namespace

std::string encode(const Bulletin& bulletin, TimePoint round_begins) {
  std::string bytes;
  append_record(bytes, HeadRecord{bulletin_version, bulletin.member,
                                  static_cast<std::uint16_t>(bulletin.callers.size()),
                                  static_cast<std::uint16_t>(bulletin.pauses.size())});
  for (const auto& [upstream, caller, news, phase] : bulletin.callers) {
    append_record(
        bytes, CallerRecord{upstream, caller, bounded_amount(news.sent), bounded_amount(news.recent_rate),
                            bounded_amount(news.waiting), bounded_amount(news.rate), bounded_phase(phase),
                            offset_of(news.sent_at, round_begins), offset_of(news.paused_until, round_begins),
                            offset_of(news.refused_at, round_begins)});
  }
  for (const auto& [route, scope, until] : bulletin.pauses)
    append_record(bytes, PauseRecord{route, scope, offset_of(until, round_begins)});
  return bytes;
}

std::optional<Bulletin> decode(std::string_view bytes, TimePoint round_begins) {
  if (bytes.size() < sizeof(HeadRecord)) return std::nullopt;
  const auto head = take_record<HeadRecord>(bytes);
  if (head.version != bulletin_version ||
      bytes.size() != head.callers * sizeof(CallerRecord) + head.pauses * sizeof(PauseRecord))
    return std::nullopt;
  Bulletin bulletin{head.member, std::vector<Bulletin::CallerEntry>(head.callers),
                    std::vector<Bulletin::PauseEntry>(head.pauses)};
  for (Bulletin::CallerEntry& entry : bulletin.callers) {
    const auto record = take_record<CallerRecord>(bytes);
    if (!is_sound(record)) return std::nullopt;
    entry = {record.upstream,
             record.caller,
             {.sent = record.sent,
              .sent_at = time_at(record.sent_at, round_begins),
              .recent_rate = record.recent_rate,
              .waiting = record.waiting,
              .rate = record.rate,
              .paused_until = time_at(record.paused_until, round_begins),
              .refused_at = time_at(record.refused_at, round_begins)},
             record.phase >= 0 ? std::optional<double>(record.phase) : std::nullopt};
  }
  for (Bulletin::PauseEntry& entry : bulletin.pauses) {
    const auto record = take_record<PauseRecord>(bytes);
    entry = {record.route, record.scope, time_at(record.until, round_begins)};
  }
  return bulletin;
}

}  // namespace retry_proxy
