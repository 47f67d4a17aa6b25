#include "proxy/server/machine.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

namespace retry_proxy {
namespace {

// Zero: no quota.
std::size_t cores_with(const std::map<std::string, std::string>& files) {
  std::string root = std::filesystem::temp_directory_path() / "cgroup-XXXXXX";
  REQUIRE(::mkdtemp(root.data()) != nullptr);
  for (const auto& [name, text] : files) {
    const auto path = std::filesystem::path(root) / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  const auto cores = cgroup_cores(root + "/self", root);
  std::filesystem::remove_all(root);
  return cores.value_or(0);
}

}  // namespace

TEST_CASE("the CPU quota is the tightest above the process, rounded up") {
  CHECK(cores_with({{"self", "0::/\n"}, {"cpu.max", "max 100000\n"}}) == 0);
  CHECK(cores_with({{"self", "0::/\n"}, {"cpu.max", "10000 100000\n"}}) == 1);
  CHECK(cores_with(
            {{"self", "0::/a/b\n"}, {"a/b/cpu.max", "800000 100000"}, {"a/cpu.max", "250000 100000"}}) == 3);
}

TEST_CASE("version 1 cgroups have a quota too") {
  const std::string self = "5:cpuset:/\n4:cpu,cpuacct:/docker/id\n";
  CHECK(cores_with(
            {{"self", self}, {"cpu/cpu.cfs_quota_us", "200000"}, {"cpu/cpu.cfs_period_us", "100000"}}) == 2);
  CHECK(cores_with({{"self", self}, {"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}) ==
        0);
}

}  // namespace retry_proxy
