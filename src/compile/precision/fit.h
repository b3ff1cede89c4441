// Whether the numbers that a model spells out fit in a half.
#pragma once

#include "transform/fold.h"

namespace graft {

class Constants {
 public:
  Constants(const Graph& graph, const std::vector<Known>& known);

  /// Whether it depends on a float that the caller gave, or on a row of a table. Other floats are
  /// weights, masks and positions.
  bool is_data(Value value) const { return is_data_[value.id()]; }

  /// False if it is no data, and would overflow or lose most of its digits. Of a value that is
  /// only computed while running, the constants that it is made from are judged.
  bool fits(Value value, DType half);

 private:
  const std::vector<Known>& known_;
  std::vector<bool> is_data_;
  std::vector<double> largest_ingredients_;
  std::map<int, double> largest_;
};

}  // namespace graft
