#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "config/config.hpp"

// The process's two logs: diagnostics and the access log. Any thread may write to them. A stalled reader must
// not stall traffic, so lines are queued, and are dropped and counted when the queue is full.
namespace retry_proxy::log {

void configure(const config::Log& settings);

// These write diagnostics to standard error.
void debug(std::string_view message);
void info(std::string_view message);
void warn(std::string_view message);
void error(std::string_view message);

// Writes the time and then the line to standard output. In JSON format the line is an object's members,
// without the braces.
void access(std::string_view line, config::LogFormat format);

std::uint64_t dropped_lines();
// Waits up to a second for the queued lines to be written.
void flush();

// Returns the text as a JSON string. The text must be UTF-8.
std::string quoted(std::string_view text);

}  // namespace retry_proxy::log
