#pragma once

#include <cstddef>
#include <optional>
#include <string>

// What the machine, or the container, allows this process.
namespace retry_proxy {

// Counts the cores that the process may run on, or fewer if a cgroup quota allows fewer.
std::size_t usable_cores();

// Returns the tightest CPU quota, rounded up to whole cores, of the cgroups in `membership_file` and their
// parents. The file has the format of /proc/self/cgroup.
std::optional<std::size_t> cgroup_cores(const std::string& membership_file, const std::string& cgroup_root);

// Raises the soft limit on descriptors to the hard one, and returns how many of them connections may have.
std::size_t set_descriptors_aside(std::size_t workers, std::size_t listeners);

}  // namespace retry_proxy
