// Loops, for the ops that are spelled out as one.
#pragma once

#include "import/onnx/lower.h"

namespace graft::onnx {

/// What one round of a loop gives.
struct Round {
  Variables carried, collected;
  Variable goes_on = absent;
};

/// Gives what the last round carried, and then a sequence for each thing that the rounds collect.
Variables repeat(Expansion& e, Variable rounds, const Round& initial, size_t collections,
                 const std::function<Round(Variable index, const Variables& carried)>& body);

}  // namespace graft::onnx
