#include <cstdint>

#include "tests/fuzz/fuzz.hpp"

// One program holds every fuzzer, and the variable FUZZER names the one to run.
namespace {

retry_proxy::fuzz::Check chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const auto& fuzzers = retry_proxy::fuzz::fuzzers();
  const char* const wanted = std::getenv("FUZZER");
  const auto found = fuzzers.find(wanted != nullptr ? wanted : "");
  if (found == fuzzers.end()) {
    std::cerr << "set FUZZER to one of:";
    for (const auto& [name, check] : fuzzers) std::cerr << ' ' << name;
    std::cerr << '\n';
    std::exit(2);
  }
  chosen = found->second;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
