#include <CLI/CLI.hpp>

#include "config/emit/emit.hpp"
#include "proxy/cli/commands.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "retry-proxy " RETRY_PROXY_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("With no command, it runs: retry-proxy --upstream http://127.0.0.1:3000");
    add_run_options(app_);
    add_run_options(add_command("run", "Serve", [this] { return run(run_); }));
    add_command("demo", "Serve in front of a built-in flaky service", [this] { return demo(listen_); })
        .add_option("--listen", listen_, "Where to listen")
        ->type_name("ADDR");

    CLI::App& checking =
        add_command("check", "Validate a file", [this] { return check(file_, allow_commands_); });
    checking.add_option("file", file_, "The configuration")->required()->type_name("FILE");
    checking.add_flag("--allow-commands", allow_commands_, "Accept fallback commands");

    add_explain();
    add_simulate();
    add_command("health", "Exit 0 if the running proxy is ready", [this] { return health(admin_); })
        .add_option("--admin", admin_, "Its admin address")
        ->envname("RETRY_PROXY_ADMIN")
        ->type_name("ADDR")
        ->capture_default_str();
    add_control_commands();
    add_command("schema", "Print the file's JSON Schema", [] {
      std::cout << config::json_schema();
      return exit_ok;
    });
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(take_command_to_pause_for(argc, argv), argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? exit_ok : exit_bad_input;
    }
    return chosen_();
  }

 private:
  // CLI11 would read the command's words as options and lists. Returns how many words are left for it.
  int take_command_to_pause_for(int argc, char** argv) {
    if (argc < 2 || std::string_view(argv[1]) != "pause") return argc;
    char** const end = argv + argc;
    char** const dashes = std::find(argv, end, std::string_view("--"));
    if (dashes != end) control_.command.emplace(dashes + 1, end);
    return static_cast<int>(dashes - argv);
  }

  CLI::App& add_command(const std::string& name, const std::string& description,
                        std::function<int()> action) {
    CLI::App& command = *app_.add_subcommand(name, description)->footer("");
    // Before another command, the flags for serving would be accepted and ignored.
    if (name != "run") {
      for (CLI::Option* option : serving_options_) command.excludes(option);
    }
    command.callback([this, action = std::move(action)] { chosen_ = action; });
    return command;
  }

  void add_run_options(CLI::App& command) {
    config::LoadOptions& options = run_.options;
    const std::vector added{
        command.add_option("-c,--config", run_.file, "The configuration")->type_name("FILE"),
        command.add_option("--listen", options.listen, "Where to listen; may be repeated")
            ->type_name("ADDR")
            ->allow_extra_args(false),
        command.add_option("--upstream", options.upstream, "Where requests go")->type_name("URL"),
        command.add_option("--admin", options.admin, "Where to serve probes and metrics")->type_name("ADDR"),
        command.add_option("--control", options.control, "A Unix socket for pause, resume and drain")
            ->type_name("PATH"),
        command.add_option("--workers", options.workers, "Threads, or auto")->type_name("N"),
        command.add_flag("--allow-commands", options.allow_commands, "Let on_failure run shell commands")};
    if (&command == &app_) serving_options_ = added;
  }

  void add_control_commands() {
    CLI::App& pausing = add_command("pause", "Keep new attempts back, and wait until none is in flight",
                                    [this] { return pause(control_); });
    CLI::App& resuming = add_command("resume", "End every pause", [this] { return resume(control_); });
    CLI::App& draining = add_command("drain", "Turn not ready and ask clients to move, but go on serving",
                                     [this] { return drain(control_); });
    for (CLI::App* command : {&pausing, &resuming, &draining}) {
      command->add_option("--control", control_.socket, "The running proxy's control socket")
          ->envname("RETRY_PROXY_CONTROL")
          ->type_name("PATH");
    }
    pausing.add_option("--route", control_.route, "Only this route")->type_name("NAME");
    resuming.add_option("--route", control_.route, "Only this route's own pauses")->type_name("NAME");
    pausing.add_option("--timeout", control_.timeout, "When the pause ends by itself")
        ->type_name("DURATION")
        ->capture_default_str();
    pausing.footer(
        "With -- COMMAND, it then runs the command, resumes, and exits with the command's status:\n"
        "  retry-proxy pause -- systemctl restart app");
  }

  void add_explain() {
    CLI::App& command = add_command("explain", "Show each route's policy, or what becomes of one request",
                                    [this] { return explain(explain_); });
    command.add_option("file", explain_.file, "The configuration")->required()->type_name("FILE");
    command.add_flag("--json", explain_.json, "Print JSON");
    command.add_option("--route", explain_.route, "Only this route")->type_name("NAME");
    command.add_option("--method", explain_.method, "The request's method");
    command.add_option("--path", explain_.path, "The request's path");
    command.add_option("--host", explain_.host, "The request's host");
    CLI::Option* status = command.add_option("--status", explain_.status, "The response's status");
    command.add_option("--error", explain_.error, "Or the error, such as \"connection refused\"")
        ->excludes(status);
    command.add_option("--body", explain_.body, "The response's body");
    const auto add_headers = [&](const std::string& flag, std::vector<std::string>& into,
                                 const std::string& of) {
      command.add_option(flag, into, "A header of " + of)
          ->type_name("'NAME: VALUE'")
          ->allow_extra_args(false);
    };
    add_headers("--header", explain_.headers, "both request and response");
    add_headers("--request-header", explain_.request_headers, "the request");
    add_headers("--response-header", explain_.response_headers, "the response");
  }

  void add_simulate() {
    CLI::App& command = add_command("simulate", "Rehearse outages, and see which settings would help",
                                    [this] { return simulate(simulate_); });
    command.add_option("file", simulate_.file, "The configuration whose routes to play")->type_name("FILE");
    command
        .add_option("--scenario", simulate_.scenario,
                    "all, or outage-30s, restart-5s, flaky-restart, sick-replica, overload or rate-limit")
        ->type_name("NAME");
    command.add_option("--load", simulate_.load, "The traffic, such as 200/s")->type_name("RATE");
    command.add_option("--reply-time", simulate_.reply_time, "How long a reply takes")->type_name("DURATION");
    command.add_option("--outage", simulate_.outage, "How long the upstream is down")->type_name("DURATION");
    command.add_option("--route", simulate_.route, "Only this route")->type_name("NAME");
    command.add_flag("--json", simulate_.json, "Print JSON");
    command.add_option("--svg", simulate_.svg, "Write a chart of retries over time")->type_name("OUT");
    command.add_option("--episodes", simulate_.episodes, "Requests to play, in place of --load");
    command.add_option("--seed", simulate_.seed, "For the random numbers")->capture_default_str();
    command.footer(
        "A file is played through all six scenarios, with findings and advice:\n"
        "  retry-proxy simulate config.yaml --load 500/s --reply-time 80ms --outage 20s\n"
        "One scenario gives a table beside the built-in policies. With no file, or with --json, --svg or\n"
        "--episodes, the default is outage-30s.");
  }

  CLI::App app_{"An HTTP reverse proxy that retries safely.", "retry-proxy"};
  std::vector<CLI::Option*> serving_options_;
  std::function<int()> chosen_ = [this] { return run(run_); };
  RunArguments run_;
  PauseArguments control_;
  ExplainArguments explain_;
  SimulateArguments simulate_;
  std::string listen_;
  std::string file_;
  std::string admin_ = "127.0.0.1:9901";
  bool allow_commands_ = false;
};

}  // namespace
}  // namespace retry_proxy::cli

int main(int argc, char** argv) {
  using namespace retry_proxy;
  int status = cli::exit_failed;
  try {
    status = cli::CommandLine().execute(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "retry-proxy: " << error.what() << '\n';
  }
  log::flush();
  return status;
}
