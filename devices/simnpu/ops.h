// The ops that the interpreter knows. docs/device-ops.md says what each means.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "array.h"

namespace graft::simnpu {

struct Attribute {
  Ints integers;
  double real;
  std::string text;
};

using Attributes = std::map<std::string, Attribute>;

/// One op, with its arrays. Its result is not empty.
struct Call {
  std::vector<Array> in;
  Array out;
  const Attributes& attributes;
  Overflow& overflow;
  int64_t* status;
  int64_t site;

  const Ints& list(const char* name) const { return attributes.at(name).integers; }
  int64_t integer(const char* name) const { return list(name).at(0); }
  template <class Number>
  void give(const std::vector<Number>& numbers) const {
    write(out, numbers, overflow);
  }
  /// The position that an index from data stands for. A bad one is reported, and becomes 0.
  int64_t pick(int64_t index, int64_t size) const;
};

using Op = std::function<void(const Call&)>;
using Ops = std::map<std::string_view, Op>;

// The tables are never destroyed: a stream may still be at work when the process exits.
const Ops& pointwise_ops();
/// Reductions, and the others that work along an axis.
const Ops& line_ops();
const Ops& movement_ops();
const Ops& matrix_ops();

/// Replaces each line by its softmax.
void softmax(std::vector<double>& numbers, const Lines& lines);

}  // namespace graft::simnpu
