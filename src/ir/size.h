// Integer expressions: tensor sizes over the symbols of a graph, and addresses over loop indices.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace graft {

/// A polynomial with integer coefficients, kept in a canonical form. Equal forms are equal numbers;
/// for any other question, ask `Symbols`. Arithmetic that overflows is refused.
class Size {
 public:
  struct Atom;
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  /// A number that is not negative, and is known once the inputs are.
  static Size symbol(int id);
  /// A loop variable in [0, extent).
  static Size index(std::string name, Size extent);

  bool is_constant() const { return terms_ == nullptr; }
  /// The constant term: all of it, if `is_constant()`.
  int64_t constant() const { return constant_; }
  std::span<const Term> terms() const;

  int64_t evaluate(std::span<const int64_t> symbols) const;
  /// Replaces each symbol or index for which `replace` answers, and simplifies.
  Size substitute(const std::function<std::optional<Size>(const Atom&)>& replace) const;
  Size substitute(const Size& variable, const Size& value) const;
  bool mentions(const Size& variable) const;
  /// True only if that holds for every value of the symbols and indices.
  bool never_negative() const;

  uint64_t hash() const;
  std::string str() const;
  /// The same, with `spell` naming each atom.
  std::string str(const std::function<std::string(const Atom&)>& spell) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Rounds toward minus infinity. By zero, the result means nothing, but is no fault.
  friend Size floor_div(const Size& a, const Size& b);
  friend std::strong_ordering operator<=>(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b) { return (a <=> b) == 0; }

 private:
  friend struct Algebra;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;  // Highest first.
};

struct Size::Atom {
  enum class Kind { symbol, index, quotient };

  Kind kind;
  int id = 0;        ///< Of a symbol.
  std::string name;  ///< Of a symbol or an index.
  Size extent;       ///< Of an index.
  Size dividend, divisor;
  uint64_t hash = 0;
};

Size operator+(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
Size floor_div(const Size& a, const Size& b);
inline Size operator-(const Size& a) { return a * -1; }
inline Size operator-(const Size& a, const Size& b) { return a + -b; }
inline Size floor_mod(const Size& a, const Size& b) { return a - b * floor_div(a, b); }
inline Size ceil_div(const Size& a, const Size& b) { return floor_div(a + b - 1, b); }

using Shape = std::vector<Size>;
/// A position in a tensor.
using Index = std::vector<Size>;

Size product(std::span<const Size> sizes);
bool is_static(const Shape& shape);
inline Shape shape_of(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }
/// With no symbols given, the sizes must be constants.
Ints evaluate(const Shape& shape, std::span<const int64_t> symbols = {});

/// The row-major position of `index`, and back. The one cancels the other.
Size flatten(std::span<const Size> index, std::span<const Size> shape);
Index unflatten(const Size& position, std::span<const Size> shape);

}  // namespace graft
