// From a kernel that is wrong to the node or the fusion that makes it so.
#pragma once

#include "runtime/debug/finding.h"
#include "runtime/debug/launch.h"
#include "runtime/debug/overflow.h"

namespace graft {

/// Runs ever smaller parts of the kernel by themselves, on the device of `settings`.
Finding blame(const Launched& launched, const Mismatch& mismatch, const Settings& settings,
              Oracle& oracle);

/// A reproducer needs the user's own nodes, whose precision is yet to be chosen. `source` is the
/// graph that the Program was compiled from, and `inputs` are that run's.
Finding blame(const Overflow& overflow, const Graph& source, const Tensors& inputs,
              const Ints& symbols, const Settings& settings, Oracle& oracle);

}  // namespace graft
