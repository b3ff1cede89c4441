// Judging a device's results, and saying what is wrong with them.
#pragma once

#include "inspect/conform/conform.h"
#include "inspect/conform/sample.h"

namespace graft::conform {

/// Every byte of an output holds this before the launch.
constexpr std::byte unwritten{0xa5};

Verdict compare(const Sample& sample, const Tensors& results);

}  // namespace graft::conform
