// Patterns: expressions with holes, written like the algebra that they match.
#pragma once

#include <array>
#include <vector>

#include "ir/graph.h"
#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft::pattern {

struct Pattern {
  /// Matches a constant that holds only this number.
  Pattern(double number) : number(number) {}  // NOLINT(google-explicit-constructor)
  Pattern(const Op& op, std::vector<Pattern> operands) : op(&op), operands(std::move(operands)) {}
  /// Matches anything, but the same value wherever it occurs.
  static Pattern hole(int id);

  /// This hole, for a value that also matches `inner`.
  Pattern operator()(Pattern inner) const;

  const Op* op = nullptr;
  std::vector<Pattern> operands;
  double number = 0;
  int id = -1;
  bool private_use = false;
};

inline const Pattern x = Pattern::hole(0), y = Pattern::hole(1), z = Pattern::hole(2),
                     a = Pattern::hole(3), b = Pattern::hole(4), c = Pattern::hole(5),
                     d = Pattern::hole(6), inner = Pattern::hole(7);

/// Matches only a value that nothing else reads, so that replacing its reader saves its work.
Pattern once(Pattern pattern);

// Sums and products match with their operands in either order.
inline Pattern operator-(const Pattern& p) { return {op::neg, {p}}; }
inline Pattern operator+(const Pattern& p, const Pattern& q) { return {op::add, {p, q}}; }
inline Pattern operator-(const Pattern& p, const Pattern& q) { return {op::sub, {p, q}}; }
inline Pattern operator*(const Pattern& p, const Pattern& q) { return {op::mul, {p, q}}; }
inline Pattern operator/(const Pattern& p, const Pattern& q) { return {op::div, {p, q}}; }
inline Pattern operator^(const Pattern& p, const Pattern& q) { return {op::bit_xor, {p, q}}; }
inline Pattern pow(const Pattern& p, const Pattern& q) { return {op::pow, {p, q}}; }
inline Pattern equal(const Pattern& p, const Pattern& q) { return {op::equal, {p, q}}; }
inline Pattern select(const Pattern& p, const Pattern& yes, const Pattern& no) {
  return {op::select, {p, yes, no}};
}

/// What filled the holes. Patterns are matched in the old graph, which knows its readers.
class Match {
 public:
  explicit Match(const Rebuild& pass) : pass_(&pass) {}

  /// Fills the holes anew.
  bool matches(const Pattern& pattern, Value value);

  Value root() const { return root_; }
  /// Null if the pattern has no such hole.
  Value old(const Pattern& hole) const { return holes_.at(hole.id); }
  /// In the new graph.
  Value operator[](const Pattern& hole) const { return (*pass_)[old(hole)]; }
  const Rebuild& pass() const { return *pass_; }

 private:
  using Goals = std::vector<std::pair<const Pattern*, Value>>;
  bool solve(Goals goals);

  const Rebuild* pass_;
  Value root_;
  std::array<Value, 8> holes_;
};

}  // namespace graft::pattern
