// Filling the holes of a source template.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/format.h"

namespace graft {

/// What goes in a hole: text or a number.
struct Filling {
  template <class T>
  Filling(const T& value) : text(sformat("{}", value)) {}  // NOLINT(google-explicit-constructor)
  std::string text;
};

using Holes = std::map<std::string, Filling, std::less<>>;

/// Replaces each `$name`, and indents a filling of several lines like the line that it starts on.
/// An unfilled hole is an error.
std::string fill(std::string_view pattern, const Holes& holes);

}  // namespace graft
