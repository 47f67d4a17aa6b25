#include "proxy/server/machine.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "proxy/net/pipe.hpp"
#include "proxy/upstream/descriptor_budget.hpp"

namespace retry_proxy {
namespace {

// "No limit" is "max" in version 2, which does not read as a number, and -1 in version 1.
std::optional<std::size_t> quota_in(const std::string& folder) {
  long quota = 0;
  long period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

std::size_t raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return ::setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

std::size_t open_descriptors() {
  std::error_code unreadable;
  const std::filesystem::directory_iterator first("/proc/self/fd", unreadable);
  return std::distance(first, {});
}

}  // namespace

std::optional<std::size_t> cgroup_cores(const std::string& membership_file, const std::string& cgroup_root) {
  std::optional<std::size_t> least;
  std::ifstream membership(membership_file);
  for (std::string id, controllers, path; std::getline(membership, id, ':') &&
                                          std::getline(membership, controllers, ':') &&
                                          std::getline(membership, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = controllers.empty() ? cgroup_root : cgroup_root + "/cpu";
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      if (const auto quota = quota_in(mount + path)) least = std::min(least.value_or(*quota), *quota);
    }
  }
  return least;
}

std::size_t usable_cores() {
  cpu_set_t allowed;
  const std::size_t cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                ? CPU_COUNT(&allowed)
                                : std::max(1U, std::thread::hardware_concurrency());
  return std::min(cores, cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores));
}

std::size_t set_descriptors_aside(std::size_t workers, std::size_t listeners) {
  constexpr std::size_t for_each_loop = 5;
  constexpr std::size_t fewest_left = 16;
  const std::size_t limit = raise_descriptor_limit();
  // These are for reloads, lookups, health checks, the admin port, bodies and fallback commands.
  const std::size_t for_passing_needs = std::clamp<std::size_t>(limit / 64, 12, 512);
  Pipe::keep_within(for_passing_needs / 2);
  const std::size_t aside = open_descriptors() + workers * for_each_loop + listeners +
                            DescriptorBudget::least_grace + for_passing_needs;
  return std::max(limit, aside + fewest_left) - aside;
}

}  // namespace retry_proxy
