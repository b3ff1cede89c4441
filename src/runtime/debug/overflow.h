// Finding the node at which numbers leave their range.
#pragma once

#include "runtime/debug/launch.h"

namespace graft {

struct Overflow {
  /// It names the node.
  Error error() const;

  std::string node, cause;
  Origins origins;
  bool is_fp16 = false;
};

/// Nothing, unless the kernel has saturated, or given a NaN or an infinity that it was not given.
std::optional<Overflow> find_overflow(const Launched& launched, Oracle& oracle);

/// The first node of the kernel that does so, by the reference's account. Nothing, if it only
/// passes on an operand's infinity with another sign.
std::optional<Overflow> locate_overflow(const Launched& launched, Oracle& oracle);

}  // namespace graft
