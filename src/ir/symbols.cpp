#include "ir/symbols.h"

#include "base/format.h"

namespace graft {

bool Guard::holds(std::span<const int64_t> symbols) const {
  const int64_t value = size.evaluate(symbols);
  return test == Test::not_negative ? value >= 0 : (value == 0) == (test == Test::zero);
}

std::string Guard::str() const {
  if (test == Test::not_negative) return sformat("{} >= 0", size);
  return sformat("{} {} 0", size, test == Test::zero ? "==" : "!=");
}

Size Symbols::fresh(int64_t hint) {
  hints_.push_back(hint);
  return Size::symbol(static_cast<int>(hints_.size()) - 1);
}

bool Symbols::expect(const Guard& guard) { return guards_.insert(guard).second; }

bool Symbols::equal(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return a == b;
  const Size difference = simplified(a - b);
  if (difference.is_constant()) return difference == 0;
  if (hint(difference) != 0) {
    expect({difference, Guard::Test::nonzero});
    return false;
  }
  if (!expect({difference, Guard::Test::zero})) return true;
  // Solve for the newest symbol whose value is plainly a size again.
  for (int id = static_cast<int>(hints_.size()) - 1; id >= 0; --id) {
    const Size symbol = Size::symbol(id);
    for (const Size& value : {symbol - difference, symbol + difference})
      if (!value.mentions(symbol) && value.never_negative()) {
        solved_.emplace_back(symbol, value);
        return true;
      }
  }
  return true;
}

bool Symbols::less_equal(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return a.constant() <= b.constant();
  // Slices end at the extremes of int64, where subtracting would overflow. No size comes close.
  constexpr int64_t endless = int64_t{1} << 62;
  if (b.constant() >= endless || a.constant() <= -endless) return true;
  if (a.constant() >= endless || b.constant() <= -endless) return false;

  const bool answer = hint(a) <= hint(b);
  const Size margin = simplified(answer ? b - a : a - b - 1);
  if (!margin.never_negative()) expect({margin, Guard::Test::not_negative});
  return answer;
}

// On a tie, the symbolic side is kept: a slice that just fits now may be shorter next time.
Size Symbols::min(const Size& a, const Size& b) {
  if (a.is_constant()) return less_equal(b, a) ? b : a;
  return less_equal(a, b) ? a : b;
}

Size Symbols::max(const Size& a, const Size& b) {
  if (a.is_constant()) return less_equal(a, b) ? b : a;
  return less_equal(b, a) ? a : b;
}

int64_t Symbols::specialise(const Size& size) {
  equal(size, hint(size));
  return hint(size);
}

Size Symbols::simplified(const Size& size) const {
  Size result = size;
  for (const auto& [symbol, value] : solved_) result = result.substitute(symbol, value);
  return result;
}

}  // namespace graft
