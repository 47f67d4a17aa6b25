#pragma once

#include <string>

namespace retry_proxy::config {

// The file's JSON Schema, indented.
std::string json_schema();

}  // namespace retry_proxy::config
