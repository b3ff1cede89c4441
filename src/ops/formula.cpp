#include "ops/formula.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "base/error.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

constexpr int deepest = 64;
constexpr size_t longest = 1 << 13;

/// A number and a size take the type of the tensor that they meet.
using Quantity = std::variant<Value, double, Size>;
using Quantities = std::vector<Quantity>;
/// From what the names stand for, in the order in which they were defined.
using Formula = std::function<Quantity(const Quantities&)>;
using Formulas = std::vector<Formula>;

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

Quantities evaluated(const Formulas& all, const Quantities& names) {
  Quantities terms;
  for (const Formula& each : all) terms.push_back(each(names));
  return terms;
}

Size as_size(const Quantity& term) {
  if (const Size* size = std::get_if<Size>(&term)) return *size;
  const double* number = std::get_if<double>(&term);
  if (number == nullptr || !(std::abs(*number) < 0x1p53) || *number != std::trunc(*number))
    throw bad_input("a size or an axis must be an integer");
  return static_cast<int64_t>(*number);
}

Value as_value(const Quantity& term, Value like) {
  if (const Value* x = std::get_if<Value>(&term)) return *x;
  if (const double* number = std::get_if<double>(&term)) return scalar_like(like, *number);
  return sizes(like.graph(), {std::get<Size>(term)}, {}, like.dtype());
}

/// `like` serves if none is a tensor, or those that are hold only booleans.
Values as_values(const Quantities& terms, Value like) {
  for (const Quantity& term : terms)
    if (const Value* x = std::get_if<Value>(&term); x != nullptr && x->dtype() != DType::boolean)
      like = *x;
  Values values;
  for (const Quantity& term : terms) values.push_back(as_value(term, like));
  return values;
}

Quantity combined(char sign, const Quantity& a, const Quantity& b, Value like) {
  const auto apply = [&](const auto& x, const auto& y) -> Quantity {
    return sign == '+' ? x + y : sign == '-' ? x - y : x * y;
  };
  const double *x = std::get_if<double>(&a), *y = std::get_if<double>(&b);
  if (sign != '<' && x != nullptr && y != nullptr) return sign == '/' ? *x / *y : apply(*x, *y);
  const auto is_whole = [](const Quantity& term) {
    return term.index() == 2 || (term.index() == 1 && std::fmod(std::get<1>(term), 1) == 0);
  };
  if (sign != '<' && sign != '/' && is_whole(a) && is_whole(b))
    return apply(as_size(a), as_size(b));
  const Values both = as_values({a, b}, like);
  return sign == '<'   ? less(both[0], both[1])
         : sign == '/' ? both[0] / both[1]
                       : apply(both[0], both[1]);
}

struct Argument {
  Formulas numbers;
  std::string word;
};

/// Axes may count from the end.
Attr attribute_of(std::string_view name, Attr example, const Argument& given,
                  const Quantities& names, Value first) {
  const Quantities terms = evaluated(given.numbers, names);
  if (auto* text = std::get_if<std::string>(&example)) return *text = given.word;
  if (std::holds_alternative<DType>(example)) {
    if (const std::optional<DType> dtype = parse_dtype(given.word)) return *dtype;
    throw bad_input("'{}' must be a type, such as f32", name);
  }
  if (std::holds_alternative<double>(example)) {
    if (terms.size() == 1 && terms[0].index() == 1) return std::get<double>(terms[0]);
    throw bad_input("'{}' must be a number", name);
  }
  Shape shape;
  for (const Quantity& term : terms) shape.push_back(as_size(term));
  if (std::holds_alternative<Shape>(example)) return shape;
  Ints whole;
  for (const Size& size : shape) whole.push_back(first.graph().symbols().specialise(size));
  if (name == "axes") return normal_axes(whole, first.rank());
  if (std::holds_alternative<Ints>(example)) return whole;
  if (whole.size() != 1 || !std::holds_alternative<int64_t>(example))
    throw bad_input("'{}' must be one integer", name);
  return name == "axis" ? normal_axis(whole[0], first.rank()) : whole[0];
}

class Parser {
 public:
  Parser(std::string_view text, std::vector<std::string> names)
      : text_(text), rest_(text), names_(std::move(names)) {}

  /// The definitions, and the results.
  std::pair<Formulas, Formulas> parse() {
    Formulas definitions;
    while (const std::optional<std::string> name = assigned()) {
      definitions.push_back(comparison());
      names_.push_back(*name);
      expect(';');
    }
    Formulas results;
    do results.push_back(comparison());
    while (accept(','));
    if (peek() != '\0' || !rest_.empty()) throw expected("an operator or the end");
    return {definitions, results};
  }

 private:
  char peek() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0)
      rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool accept(char c) {
    if (peek() != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Error here(const Error& error) const {
    return error.at(sformat("character {}", text_.size() - rest_.size() + 1));
  }
  Error expected(std::string_view what) const { return here(bad_input("expected {}", what)); }

  void expect(char c) {
    if (!accept(c)) throw expected(sformat("'{}'", c));
  }

  std::string word() {
    peek();
    const std::string found(rest_.begin(), std::ranges::find_if_not(rest_, is_word_character));
    rest_.remove_prefix(found.size());
    return found;
  }

  /// Takes "NAME =", if that comes next.
  std::optional<std::string> assigned() {
    const std::string_view start = rest_;
    if (std::string name = word(); is_identifier(name) && accept('=')) return name;
    rest_ = start;
    return std::nullopt;
  }

  /// The first name is always that of a tensor.
  static Formula operation(char sign, Formula a, Formula b) {
    return [sign, a = std::move(a), b = std::move(b)](const Quantities& names) {
      const Quantity first = a(names), second = b(names);
      const Value like = std::get<Value>(names[0]);
      return sign == '>' ? combined('<', second, first, like) : combined(sign, first, second, like);
    };
  }

  Formula chain(std::string_view signs, Formula (Parser::*part)()) {
    Formula all = (this->*part)();
    while (peek() != '\0' && signs.find(peek()) != std::string_view::npos) {
      const char sign = peek();
      accept(sign);
      all = operation(sign, std::move(all), (this->*part)());
    }
    return all;
  }

  Formula comparison() { return chain("<>", &Parser::sum); }
  Formula sum() { return chain("+-", &Parser::product); }
  Formula product() { return chain("*/", &Parser::factor); }

  Formula factor() {
    if (++depth_ > deepest) throw here(bad_input("it is nested more than {} deep", deepest));
    Formula result = accept('-') ? operation('*', number(-1), factor()) : atom();
    --depth_;
    return result;
  }

  static Formula number(double value) {
    return [value](const Quantities&) { return value; };
  }

  Formula atom() {
    if (accept('(')) {
      Formula inner = comparison();
      expect(')');
      return inner;
    }
    if (std::isdigit(static_cast<unsigned char>(peek())) != 0 || peek() == '.') {
      const std::string digits(rest_.substr(0, 64));
      char* end = nullptr;
      const double value = std::strtod(digits.c_str(), &end);
      if (end == digits.c_str()) throw expected("a number");
      rest_.remove_prefix(end - digits.c_str());
      return number(value);
    }
    const std::string name = word();
    if (name.empty()) throw expected("a name, a number or '('");
    if (accept('(')) return name == "size" ? size() : call(name);
    const auto found = std::find(names_.rbegin(), names_.rend(), name);
    if (found == names_.rend())
      throw here(bad_input("'{}' is not defined", name).remedy(suggest(name, names_)));
    return
        [position = names_.rend() - found - 1](const Quantities& names) { return names[position]; };
  }

  Formula size() {
    Formula of = comparison();
    expect(',');
    Formula axis = comparison();
    expect(')');
    return [of = std::move(of), axis = std::move(axis)](const Quantities& names) {
      const Value x = as_value(of(names), std::get<Value>(names[0]));
      return x.dim(normal_axis(x.graph().symbols().specialise(as_size(axis(names))), x.rank()));
    };
  }

  Argument argument(const Attr& example) {
    if (std::holds_alternative<DType>(example) || std::holds_alternative<std::string>(example))
      return {.word = word()};
    if (!accept('[')) return {{comparison()}};
    Argument list;
    for (; !accept(']'); accept(',')) list.numbers.push_back(comparison());
    return list;
  }

  Formula call(const std::string& name) {
    const Op* op = find_op(name);
    if (op == nullptr || op->is_tailored || op->kind == Op::Kind::leaf || is_custom(*op))
      throw here(bad_input("there is no op '{}'", name).remedy("one from docs/device-ops.md"));
    Formulas operands;
    std::map<std::string, Argument, std::less<>> arguments;
    for (; !accept(')'); peek() == ')' ? void() : expect(',')) {
      const std::optional<std::string> key = assigned();
      if (!key) {
        operands.push_back(comparison());
        continue;
      }
      const auto found =
          std::ranges::find(op->attributes, *key, [](auto& each) { return each.first; });
      if (found == op->attributes.end())
        throw here(bad_input("{} has no attribute '{}'", name, *key));
      arguments[*key] = argument(found->second);
    }
    for (const auto& [key, example] : op->attributes)
      if (!arguments.contains(key)) throw here(bad_input("{} needs the attribute '{}'", name, key));
    return [op, operands, arguments](const Quantities& names) -> Quantity {
      const Value like = std::get<Value>(names[0]);
      const Values values = as_values(evaluated(operands, names), like);
      Attrs attrs;
      for (const auto& [key, example] : op->attributes)
        attrs.push_back(attribute_of(key, example, arguments.find(key)->second, names,
                                     values.empty() ? like : values[0]));
      if (op->kind == Op::Kind::elementwise && !values.empty())
        return elementwise(*op, values, attrs);
      return apply_op(like.graph(), *op, values, attrs)[0];
    };
  }

  std::string_view text_, rest_;
  std::vector<std::string> names_;
  int depth_ = 0;
};

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_word_character);
}

Custom::Rule parse_formula(std::string_view text, const std::vector<std::string>& values,
                           const std::vector<std::string>& numbers) {
  if (text.size() > longest) throw bad_input("it has over {} characters", longest);
  std::vector<std::string> all = values;
  all.insert(all.end(), numbers.begin(), numbers.end());
  return [parsed = Parser(text, all).parse()](const Values& given,
                                              const std::vector<double>& settings) {
    Quantities names(given.begin(), given.end());
    names.insert(names.end(), settings.begin(), settings.end());
    for (const Formula& definition : parsed.first) names.push_back(definition(names));
    Values results;
    for (const Formula& result : parsed.second)
      results.push_back(as_value(result(names), given[0]));
    return results;
  };
}

}  // namespace graft
