#pragma once

#include <cstddef>
#include <optional>
#include <string>

// What the machine, or the container, allows this process.
namespace retry_proxy {

// The least of cores, affinity and cgroup quota.
std::size_t usable_cores();

// The tightest CPU quota, rounded up, of the cgroups that `membership` (as in /proc/self/cgroup) lies under.
std::optional<std::size_t> cgroup_cores(const std::string& membership_file, const std::string& cgroup_root);

// Raises the soft limit to the hard one, and returns it.
std::size_t raise_descriptor_limit();

}  // namespace retry_proxy
