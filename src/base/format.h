// Text formatting. Anything with a `str()` member can fill a `{}`, and so can a list of such.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "graft/tensor.h"

namespace graft {

template <class... Args>
std::string sformat(std::string_view pattern, const Args&... args);

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += sformat("{}", item);
    first = false;
  }
  return text;
}

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { value.str(); }) {
    return value.str();
  } else {
    return value;
  }
}
template <class T>
std::string printable(const std::vector<T>& items) {
  return "[" + join(items, ",") + "]";
}
inline std::string_view printable(DType dtype) { return name(dtype); }

template <class... Args>
std::string fill(std::string_view pattern, const Args&... args) {
  return fmt::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

template <class... Args>
std::string sformat(std::string_view pattern, const Args&... args) {
  return detail::fill(pattern, detail::printable(args)...);
}

/// The candidate that `word` is most likely a misspelling of, or "" if none is close.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// "did you mean 'x'?" for a near miss, otherwise the list of choices.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace graft
