#pragma once

#include "config/load.hpp"
#include "proxy/cli/reports/question.hpp"
#include "proxy/cli/reports/terminal.hpp"

// The program's commands, with one function for each. Each returns the exit status.
namespace retry_proxy::cli {

struct RunArguments {
  std::string file;
  config::LoadOptions options;
};
int run(RunArguments arguments);

int demo(const std::string& listen);

int check(const std::string& file, bool allow_commands);

int health(const std::string& admin);

struct ControlArguments {
  std::string socket;
  std::optional<std::string> route;
};
struct PauseArguments : ControlArguments {
  std::string timeout = "30s";
  std::optional<std::vector<std::string>> command;  // what follows "--"
};
int pause(const PauseArguments& arguments);
int resume(const ControlArguments& arguments);
int drain(const ControlArguments& arguments);

int explain(const ExplainArguments& arguments);

struct SimulateArguments {
  std::string file;
  std::optional<std::string> scenario;
  std::optional<std::string> route;
  std::optional<std::string> load;
  std::optional<std::string> reply_time;
  std::optional<std::string> outage;
  bool json = false;
  std::string svg;
  std::optional<std::uint64_t> episodes;
  std::uint32_t seed = 60;
};
int simulate(const SimulateArguments& arguments);

// Prints the errors and warnings to standard error.
void report(const config::Loaded& loaded);
// Loads the file, or flags alone if `file` is empty, and prints its errors and warnings to standard error.
config::Loaded load_and_report(const std::string& file, config::LoadOptions options);

}  // namespace retry_proxy::cli
