#include "ir/size.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace graft {
namespace {

using Atom = Size::Atom;
using Term = Size::Term;
using Factor = std::shared_ptr<const Atom>;

int64_t fit(Wide value) {
  if (value < INT64_MIN || value > INT64_MAX) throw bad_input("a size overflows 64 bits");
  return static_cast<int64_t>(value);
}

int64_t divide_down(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return fit(Wide{a} * b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::strong_ordering compare(const Factor& a, const Factor& b) {
  // Without this shortcut, nested quotients would be compared in exponential time.
  if (a->hash == b->hash) return std::strong_ordering::equal;
  return std::tie(a->kind, a->id, a->name, a->extent, a->dividend, a->divisor) <=>
         std::tie(b->kind, b->id, b->name, b->extent, b->dividend, b->divisor);
}

bool precedes(const Factor& a, const Factor& b) { return compare(a, b) < 0; }

/// By degree first, which is what makes long division end.
std::strong_ordering compare_monomials(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(),
                                                b.factors.begin(), b.factors.end(), compare);
}

struct Range {
  Size low, high;
};

}  // namespace

struct Algebra {
  static Size sum(std::vector<Term> terms, int64_t constant = 0) {
    std::sort(terms.begin(), terms.end(),
              [](const Term& a, const Term& b) { return compare_monomials(a, b) < 0; });
    std::vector<Term> merged;
    for (Term& term : terms) {
      if (term.factors.empty()) {
        constant = fit(Wide{constant} + term.coefficient);
      } else if (!merged.empty() && compare_monomials(merged.back(), term) == 0) {
        merged.back().coefficient = fit(Wide{merged.back().coefficient} + term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    Size size(constant);
    if (!merged.empty()) size.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
    return size;
  }

  static Size of(const Factor& factor) { return sum({{1, {factor}}}); }

  static Size of(Atom atom) {
    atom.hash = hash_mix(hash_bytes(atom.name), atom.extent.hash());
    atom.hash = hash_mix(hash_mix(atom.hash, atom.dividend.hash()), atom.divisor.hash());
    return of(std::make_shared<const Atom>(std::move(atom)));
  }

  /// The terms, with the constant as the last.
  static std::vector<Term> expanded(const Size& size) {
    std::vector<Term> terms(size.terms().begin(), size.terms().end());
    if (size.constant() != 0) terms.push_back({size.constant(), {}});
    return terms;
  }

  static const Atom* lone_atom(const Size& size) {
    if (size.constant() != 0 || size.terms().size() != 1) return nullptr;
    const Term& term = size.terms()[0];
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
  }

  static std::optional<Term> divide(const Term& a, const Term& b) {
    if (a.coefficient % b.coefficient != 0 ||
        !std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                       precedes))
      return std::nullopt;
    Term quotient{a.coefficient / b.coefficient, {}};
    std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                        std::back_inserter(quotient.factors), precedes);
    return quotient;
  }

  /// A quotient and a remainder, such that a = quotient * b + remainder.
  static std::pair<Size, Size> long_divide(Size a, const Size& b) {
    const Term leading = expanded(b).front();
    Size quotient = b.is_constant() ? divide_down(a.constant(), b.constant()) : 0;
    a = a - quotient * b;
    for (;;) {
      std::optional<Term> step;
      for (const Term& term : a.terms())
        if (!step) step = divide(term, leading);
      if (!step) return {quotient, a};
      const Size part = sum({*step});
      quotient = quotient + part;
      a = a - part * b;
    }
  }

  /// True if the coefficients alone show it.
  static bool plainly_not_negative(const Size& size) {
    auto natural = [](const Factor& f) {
      return f->kind != Atom::Kind::quotient ||
             (plainly_not_negative(f->dividend) && plainly_not_negative(f->divisor));
    };
    return size.constant() >= 0 && std::ranges::all_of(size.terms(), [&](const Term& term) {
             return term.coefficient > 0 && std::ranges::all_of(term.factors, natural);
           });
  }

  static std::optional<Range> range(const Factor& factor) {
    if (factor->kind == Atom::Kind::symbol) return Range{of(factor), of(factor)};
    if (factor->kind == Atom::Kind::index) return Range{0, factor->extent - 1};
    if (!plainly_not_negative(of(factor))) return std::nullopt;
    const std::optional<Range> above = range(factor->dividend);
    if (!above) return std::nullopt;
    if (above->low == above->high) return Range{of(factor), of(factor)};
    return Range{floor_div(above->low, factor->divisor), floor_div(above->high, factor->divisor)};
  }

  /// Bounds that mention no index.
  static std::optional<Range> range(const Size& size) {
    Range total{size.constant(), size.constant()};
    for (const Term& term : size.terms()) {
      Range part{term.coefficient, term.coefficient};
      for (const Factor& factor : term.factors) {
        const std::optional<Range> bounds = range(factor);
        if (!bounds) return std::nullopt;
        part = {part.low * bounds->low, part.high * bounds->high};
      }
      if (term.coefficient < 0) std::swap(part.low, part.high);
      total = {total.low + part.low, total.high + part.high};
    }
    return total;
  }

  static bool within(const Size& size, const Size& limit) {
    const std::optional<Range> bounds = range(size);
    return bounds && plainly_not_negative(bounds->low) &&
           plainly_not_negative(limit - 1 - bounds->high);
  }

  /// (g*x + small) / (g*y) is x / y. This is how a vector's lane drops out of an address.
  static std::optional<Size> cancel_common_factor(const Size& a, const Size& b) {
    int64_t content = b.constant();
    for (const Term& term : b.terms()) content = std::gcd(content, term.coefficient);
    for (const Term& candidate : a.terms()) {
      const int64_t g = std::gcd(content, candidate.coefficient);
      if (g == 1) continue;
      const auto [x, small] = long_divide(a, g);
      if (within(small, g)) return floor_div(x, long_divide(b, g).first);
    }
    return std::nullopt;
  }

  /// Divides a remainder of long division.
  static Size quotient(const Size& a, const Size& b) {
    if (a == 0 || within(a, b)) return 0;
    if (std::optional<Size> smaller = cancel_common_factor(a, b)) return *smaller;
    const Atom* inner = lone_atom(a);
    if (inner != nullptr && inner->kind == Atom::Kind::quotient && plainly_not_negative(b))
      return floor_div(inner->dividend, inner->divisor * b);
    return of(Atom{.kind = Atom::Kind::quotient, .dividend = a, .divisor = b});
  }
};

Size Size::symbol(int id) {
  return Algebra::of(Atom{.kind = Atom::Kind::symbol, .id = id, .name = sformat("s{}", id)});
}

Size Size::index(std::string name, Size extent) {
  return Algebra::of(
      Atom{.kind = Atom::Kind::index, .name = std::move(name), .extent = std::move(extent)});
}

std::span<const Term> Size::terms() const {
  return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>();
}

Size operator+(const Size& a, const Size& b) {
  const int64_t constant = fit(Wide{a.constant_} + b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Size sum = a.is_constant() ? b : a;
    sum.constant_ = constant;
    return sum;
  }
  std::vector<Term> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return Algebra::sum(std::move(terms), constant);
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return fit(Wide{a.constant_} * b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  constexpr size_t largest_degree = 64;
  constexpr size_t most_terms = 1 << 14;
  const std::vector<Term> right = Algebra::expanded(b);
  std::vector<Term> terms;
  for (const Term& x : Algebra::expanded(a))
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{fit(Wide{x.coefficient} * y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), precedes);
      if (term.factors.size() > largest_degree || terms.size() > most_terms)
        throw bad_input("a size is too intricate to keep symbolic");
    }
  return Algebra::sum(std::move(terms));
}

Size floor_div(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return divide_down(a.constant_, b.constant_);
  if (b == 0 || b == 1) return a * b;
  if (Algebra::expanded(b).front().coefficient < 0) return floor_div(-a, -b);
  const auto [whole, remainder] = Algebra::long_divide(a, b);
  return whole + Algebra::quotient(remainder, b);
}

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  return std::lexicographical_compare_three_way(
      a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
      [](const Term& x, const Term& y) {
        const std::strong_ordering order = compare_monomials(x, y);
        return order != 0 ? order : x.coefficient <=> y.coefficient;
      });
}

int64_t Size::evaluate(std::span<const int64_t> symbols) const {
  int64_t total = constant_;
  for (const Term& term : terms()) {
    int64_t value = term.coefficient;
    for (const Factor& f : term.factors) {
      if (f->kind == Atom::Kind::quotient) {
        value = fit(Wide{value} *
                    divide_down(f->dividend.evaluate(symbols), f->divisor.evaluate(symbols)));
      } else {
        GRAFT_ASSERT(f->kind == Atom::Kind::symbol && std::cmp_less(f->id, symbols.size()));
        value = fit(Wide{value} * symbols[f->id]);
      }
    }
    total = fit(Wide{total} + value);
  }
  return total;
}

Size Size::substitute(const std::function<std::optional<Size>(const Atom&)>& replace) const {
  auto replaced = [&](const Factor& f) -> std::optional<Size> {
    if (f->kind != Atom::Kind::quotient) return replace(*f);
    const Size dividend = f->dividend.substitute(replace);
    const Size divisor = f->divisor.substitute(replace);
    if (dividend == f->dividend && divisor == f->divisor) return std::nullopt;
    return floor_div(dividend, divisor);
  };
  Size total = constant_;
  std::vector<Term> untouched;
  for (const Term& term : terms()) {
    Term kept{term.coefficient, {}};
    Size fresh = 1;
    for (const Factor& factor : term.factors) {
      const std::optional<Size> value = replaced(factor);
      if (value) fresh = fresh * *value;
      if (!value) kept.factors.push_back(factor);
    }
    if (kept.factors.size() == term.factors.size()) {
      untouched.push_back(std::move(kept));
    } else {
      total = total + fresh * Algebra::sum({std::move(kept)});
    }
  }
  if (untouched.size() == terms().size()) return *this;
  return total + Algebra::sum(std::move(untouched));
}

Size Size::substitute(const Size& variable, const Size& value) const {
  const uint64_t wanted = Algebra::lone_atom(variable)->hash;
  return substitute(
      [&](const Atom& atom) { return atom.hash == wanted ? std::optional(value) : std::nullopt; });
}

bool Size::mentions(const Size& variable) const {
  const Atom* wanted = Algebra::lone_atom(variable);
  if (wanted == nullptr) return false;
  for (const Term& term : terms())
    for (const Factor& f : term.factors)
      if (f->hash == wanted->hash || f->dividend.mentions(variable) ||
          f->divisor.mentions(variable))
        return true;
  return false;
}

bool Size::never_negative() const {
  if (Algebra::plainly_not_negative(*this)) return true;
  const std::optional<Range> bounds = Algebra::range(*this);
  return bounds && Algebra::plainly_not_negative(bounds->low);
}

uint64_t Size::hash() const {
  auto hash = static_cast<uint64_t>(constant_);
  for (const Term& term : terms()) {
    hash = hash_mix(hash, static_cast<uint64_t>(term.coefficient));
    for (const Factor& factor : term.factors) hash = hash_mix(hash, factor->hash);
  }
  return hash;
}

std::string Size::str() const {
  return str([](const Atom& atom) {
    if (atom.kind != Atom::Kind::quotient) return atom.name;
    return sformat("div({}, {})", atom.dividend, atom.divisor);
  });
}

std::string Size::str(const std::function<std::string(const Atom&)>& spell) const {
  std::string text;
  for (const Term& term : Algebra::expanded(*this)) {
    const bool negative = term.coefficient < 0;
    const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    std::vector<std::string> words;
    if (magnitude != "1" || term.factors.empty()) words.push_back(magnitude);
    for (const Factor& factor : term.factors) words.push_back(spell(*factor));
    if (!text.empty()) text += negative ? " - " : " + ";
    if (text.empty() && negative) text += "-";
    text += join(words, "*");
  }
  return text.empty() ? "0" : text;
}

Size product(std::span<const Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_constant); }

Ints evaluate(const Shape& shape, std::span<const int64_t> symbols) {
  Ints sizes;
  sizes.reserve(shape.size());
  for (const Size& size : shape) sizes.push_back(size.evaluate(symbols));
  return sizes;
}

Size flatten(std::span<const Size> index, std::span<const Size> shape) {
  Size position = 0;
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] != 1) position = position * shape[i] + index[i];
  return position;
}

Index unflatten(const Size& position, std::span<const Size> shape) {
  Index index(shape.size());
  Size above = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    const Size here = floor_div(position, product(shape.subspan(i + 1)));
    index[i] = here - above * shape[i];
    above = here;
  }
  return index;
}

}  // namespace graft
