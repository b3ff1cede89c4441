// Checking a rewrite where it fires: both its sides run on the reference, with made-up data.
#pragma once

#include <set>

#include "runtime/debug/finding.h"

namespace graft {

class Review {
 public:
  Review(const Settings& settings, Oracle& oracle) : settings_(settings), oracle_(oracle) {}

  /// Firings that differ only in their weights are checked once.
  std::optional<Finding> check(const Firing& firing);
  int64_t count() const { return std::ssize(seen_); }

 private:
  const Settings& settings_;
  Oracle& oracle_;
  std::set<uint64_t> seen_;
};

}  // namespace graft
