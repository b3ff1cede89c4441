// Formulas over graft's ops, as text, so that C and C++ can define an op without a graph builder:
//
//     m = mean(x * x, axes=[-1]); x / sqrt(m + epsilon)
#pragma once

#include "ops/custom.h"

namespace graft {

bool is_identifier(std::string_view text);

/// Refuses bad syntax and unknown names now. Types are checked when the rule is followed.
Custom::Rule parse_formula(std::string_view text, const std::vector<std::string>& values,
                           const std::vector<std::string>& numbers);

}  // namespace graft
