#pragma once

#include <string>
#include <string_view>

// What the proxy must know of a path so that it and the upstream agree on where the path leads.
namespace retry_proxy {

// Resolves "." and ".." segments, also percent-encoded ones, in a request target's path, and changes no
// other byte of the target.
void remove_dot_segments(std::string& target);

// Whether some server would find a ".." segment in the path, after decoding it as often and as loosely as any
// does. "..%2F", "..\", "..;x/" and "%252e%252e/" are all such spellings.
bool hides_parent_segment(std::string_view path);

// Whether the path is the prefix or lies below it. The prefix has no slash at its end.
bool is_under(std::string_view path, std::string_view prefix);

}  // namespace retry_proxy
