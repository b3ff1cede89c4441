// Minimising a sum of tables over discrete variables, by eliminating one variable at a time.
#pragma once

#include <vector>

namespace graft {

struct CostTable {
  std::vector<int> variables;  ///< Distinct.
  std::vector<double> costs;   ///< For each combination of their states, row-major.
};

/// A state for each variable, of which `states` says how many it has. The sum is the least there is
/// if the tables join the variables in a tree, or in anything else that is narrow enough for the
/// time allowed. That time is about linear in the size of the tables.
std::vector<int> minimise(const std::vector<int>& states, const std::vector<CostTable>& tables);

}  // namespace graft
