#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "tests/fuzz/fuzz.hpp"

// Gives each fuzzer its starting inputs, with no need of libFuzzer. The argument is the corpus's folder.
int main(int count, char** arguments) try {
  namespace fs = std::filesystem;
  using retry_proxy::fuzz::fuzzers;
  using retry_proxy::fuzz::require;

  require(count == 2, "the one argument is the corpus's folder");
  const fs::path corpus = arguments[1];
  for (const fs::path& folder : fs::directory_iterator(corpus))
    require(fuzzers().contains(folder.filename().string()), folder.string() + " has a fuzzer");
  for (const auto& [name, check] : fuzzers()) {
    require(!fs::is_empty(corpus / name), "each fuzzer has starting inputs");
    for (const fs::path& path : fs::directory_iterator(corpus / name)) {
      std::cerr << path.string() << '\n';
      std::ifstream file(path, std::ios::binary);
      require(file.is_open(), "the input can be read");
      // Unlike a string, this has no final zero to hide a read past the end.
      std::vector<char> input(fs::file_size(path));
      file.read(input.data(), std::ssize(input));
      check({input.data(), input.size()});
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
