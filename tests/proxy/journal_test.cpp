#include "proxy/telemetry/journal.hpp"

#include <doctest/doctest.h>

namespace retry_proxy::testing {
namespace {

using namespace std::chrono_literals;

struct JournalBench {
  void note(const std::string& subject, int number, Change::Kind kind = Change::Kind::circuit) {
    journal.note({{.kind = kind, .text = subject + std::to_string(number)}, subject}, now);
  }

  TimePoint now{1h};
  std::vector<std::string> lines;  // above the level debug
  Journal journal{[this](config::LogLevel level, const std::string& line) {
    if (level != config::LogLevel::debug) lines.push_back(line);
  }};
};

TEST_CASE_FIXTURE(JournalBench, "a subject that flaps floods nothing, and has its last change logged") {
  note("calm", 0);
  for (int i = 0; i < 1'000; ++i, now += 1ms) note("wild", i);
  note("calm", 1);
  CHECK(lines.size() == 22);
  CHECK(lines.back() == "calm1");
  const std::vector<Change> recent = journal.recent();
  REQUIRE(recent.size() == 22);
  CHECK(recent[1].text == "wild999");
  CHECK(recent.back().text == "calm0");

  const TimePoint due = journal.catch_up(now);
  CHECK(due == now + 9s);
  CHECK(journal.catch_up(due) == never);
  CHECK(lines.size() == 23);
  CHECK(lines.back() == "wild999 (it flaps: 979 more since its last line)");
}

TEST_CASE_FIXTURE(JournalBench, "changes at a calm pace, and all that an operator does, are one line each") {
  for (int i = 0; i < 100; ++i, now += 10s) note("route", i);
  for (int i = 0; i < 100; ++i) note("", i, Change::Kind::configuration);
  CHECK(lines.size() == 200);
  CHECK(lines[99] == "route99");
}

TEST_CASE_FIXTURE(JournalBench, "ever new subjects are all logged, and only the latest kept") {
  for (int i = 0; i < 2'100; ++i) note(std::to_string(i) + "#", 0);
  CHECK(lines.size() == 2'100);
  CHECK(journal.recent().size() == Journal::most_kept);
  CHECK(journal.recent().front().text == "2099#0");
}

}  // namespace
}  // namespace retry_proxy::testing
