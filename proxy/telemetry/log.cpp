#include "proxy/telemetry/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <boost/json/serialize.hpp>

#include "proxy/telemetry/line_writer.hpp"

namespace retry_proxy::log {
namespace {

using config::LogFormat;

class WriterSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit WriterSink(LineWriter& writer) : writer_(writer) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    writer_.write({line.data(), line.size()});
  }
  void flush_() override {}

  LineWriter& writer_;
};

// One stream, with a logger for each format.
struct Output {
  Output(int fd, const std::string& text_pattern, const std::string& json_pattern)
      : writer(*new LineWriter(fd)),
        text("", std::make_shared<WriterSink>(writer)),
        json("", std::make_shared<WriterSink>(writer)) {
    const std::string time = "%Y-%m-%dT%H:%M:%S.%eZ";
    text.set_pattern(time + " " + text_pattern, spdlog::pattern_time_type::utc);
    json.set_pattern(R"({"time":")" + time + "\"," + json_pattern + "}", spdlog::pattern_time_type::utc);
  }

  LineWriter& writer;
  spdlog::logger text;
  spdlog::logger json;
};

Output& diagnostics() {
  static Output output(STDERR_FILENO, "%l %v", R"("level":"%l","message":%v)");
  return output;
}

Output& requests() {
  static Output output(STDOUT_FILENO, "%v", "%v");
  return output;
}

std::atomic<LogFormat> diagnostics_format = LogFormat::text;

void diagnose(spdlog::level::level_enum level, std::string_view message) {
  if (diagnostics_format == LogFormat::json) return diagnostics().json.log(level, quoted(message));
  diagnostics().text.log(level, message);
}

}  // namespace

void configure(const config::Log& settings) {
  static constexpr std::array levels{spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                                     spdlog::level::warn,  spdlog::level::err,   spdlog::level::off};
  diagnostics().text.set_level(levels.at(static_cast<std::size_t>(settings.level)));
  diagnostics().json.set_level(diagnostics().text.level());
  diagnostics_format = settings.format;
}

void debug(std::string_view message) { diagnose(spdlog::level::debug, message); }
void info(std::string_view message) { diagnose(spdlog::level::info, message); }
void warn(std::string_view message) { diagnose(spdlog::level::warn, message); }
void error(std::string_view message) { diagnose(spdlog::level::err, message); }

void access(std::string_view line, LogFormat format) {
  (format == LogFormat::json ? requests().json : requests().text).log(spdlog::level::info, line);
}

std::uint64_t dropped_lines() { return diagnostics().writer.dropped() + requests().writer.dropped(); }

void flush() {
  const TimePoint deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  diagnostics().writer.flush(deadline);
  requests().writer.flush(deadline);
}

std::string quoted(std::string_view text) { return boost::json::serialize(boost::json::string_view(text)); }

}  // namespace retry_proxy::log
