// Deciding questions about symbolic sizes. Each is answered for the hints, the sizes of the first
// inputs, and leaves a guard that later inputs must pass to reuse the answer.
#pragma once

#include <set>
#include <span>
#include <string>

#include "ir/size.h"

namespace graft {

struct Guard {
  enum class Test { zero, nonzero, not_negative };

  Size size;
  Test test;

  bool holds(std::span<const int64_t> symbols) const;
  std::string str() const;
  auto operator<=>(const Guard&) const = default;
};

class Symbols {
 public:
  Symbols() = default;
  /// As a compilation has left them.
  Symbols(Ints hints, std::set<Guard> guards)
      : hints_(std::move(hints)), guards_(std::move(guards)) {}

  Size fresh(int64_t hint);
  const Ints& hints() const { return hints_; }
  const std::set<Guard>& guards() const { return guards_; }

  /// For estimates and messages. Nothing that affects a result may depend on it.
  int64_t hint(const Size& size) const { return size.evaluate(hints_); }

  bool equal(const Size& a, const Size& b);
  bool less_equal(const Size& a, const Size& b);
  bool less(const Size& a, const Size& b) { return less_equal(a + 1, b); }
  Size min(const Size& a, const Size& b);
  Size max(const Size& a, const Size& b);
  /// Gives up on keeping `size` symbolic.
  int64_t specialise(const Size& size);

  /// `size`, without the symbols that the guards equate with something simpler.
  Size simplified(const Size& size) const;

 private:
  bool expect(const Guard& guard);

  Ints hints_;
  std::set<Guard> guards_;
  std::vector<std::pair<Size, Size>> solved_;  // A symbol and its value, in the order found.
};

}  // namespace graft
