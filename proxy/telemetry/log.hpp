#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "config/config.hpp"

// The process's two logs. No call here ever waits for a reader.
namespace retry_proxy::log {

void configure(const config::Log& settings);

// Diagnostics, on standard error.
void debug(std::string_view message);
void info(std::string_view message);
void warn(std::string_view message);
void error(std::string_view message);

// A line on standard output, after its time: words in text format, or a JSON object's members.
void access(std::string_view line, config::LogFormat format);

std::uint64_t dropped_lines();
// Gives what is queued a second to be written.
void flush();

// As a JSON string. The text must be UTF-8.
std::string quoted(std::string_view text);

}  // namespace retry_proxy::log
