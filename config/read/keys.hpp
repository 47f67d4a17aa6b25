#pragma once

#include <span>
#include <string_view>
#include <vector>

// Every key of the file. The loader refuses any other, and the JSON Schema is made from these.
namespace retry_proxy::config {

struct Key {
  std::string_view name;
  std::string_view type;  // a block's name or one of the types in schema.cpp
  std::string_view description;
};

// A map with fixed keys.
struct Block {
  std::string_view name;
  std::string_view place;  // where it stands in the file, in words
  std::vector<Key> keys;
};

std::span<const Block> all_blocks();
// Throws std::out_of_range if there is none.
const Block& block_named(std::string_view name);

}  // namespace retry_proxy::config
