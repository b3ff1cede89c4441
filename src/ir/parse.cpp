// Reads the text form of a graph, a line at a time.
#include <cctype>
#include <charconv>
#include <map>

#include "base/error.h"
#include "ir/text.h"

namespace graft {
namespace {

class Parser {
 public:
  void line(std::string_view text) {
    rest_ = text;
    if (at_end()) return;
    if (accept("symbol")) {
      symbol();
    } else if (accept("guard")) {
      guard();
    } else if (accept("output")) {
      output();
    } else {
      node();
    }
    if (!at_end()) throw expected("the end of the line");
  }

  Graph finish() { return std::move(graph_); }

 private:
  void symbol() {
    const std::string name = sformat("s{}", graph_.symbols().hints().size());
    expect(name);
    expect("=");
    graph_.symbols().fresh(number<int64_t>());
  }

  void guard() {
    const Size left = size();
    const bool equal = accept("==");
    const bool unequal = !equal && accept("!=");
    if (!equal && !unequal) expect(">=");
    const Size right = size();
    Symbols& symbols = graph_.symbols();
    if (equal || unequal ? symbols.equal(left, right) != equal : !symbols.less_equal(right, left))
      throw bad_input("the guard does not hold for the symbols' values");
  }

  void output() {
    Output output;
    read(output.name);
    expect("=");
    output.value = value();
    if (accept("overwrites")) output.overwrites = value();
    graph_.outputs.push_back(std::move(output));
  }

  void node() {
    std::vector<std::string> results;
    do {
      expect("%");
      results.push_back(word());
    } while (accept(","));
    expect("=");
    const std::string name = word();
    const Op* op = find_op(name);
    if (op == nullptr) throw bad_input("there is no op '{}'", name);

    Values operands;
    Attrs attrs;
    expect("(");
    for (; peek('%'); accept(",")) operands.push_back(value());
    for (const auto& [key, example] : op->attributes) {
      expect(key);
      expect("=");
      std::visit([&](auto& attr) { read(attr); }, attrs.emplace_back(example));
      accept(",");
    }
    expect(")");

    Types types;
    if (op == &leaf::constant && !peek(':')) types = {type_of(std::get<Tensor>(attrs[0]))};
    while (accept(types.empty() ? ":" : ",")) types.push_back(type());
    if (types.empty() && op->kind == Op::Kind::leaf) throw expected("': TYPE'");
    const Node& node =
        types.empty() ? graph_.add(*op, operands, attrs) : graph_.add(*op, operands, attrs, types);
    if (results.size() != node.types.size())
      throw bad_input("{} has {} results", name, node.types.size());
    for (const Value result : node.results())
      if (!values_.emplace(results[result.index()], result).second)
        throw bad_input("%{} is defined twice", results[result.index()]);
  }

  Value value() {
    expect("%");
    const std::string name = word();
    if (!values_.contains(name)) throw bad_input("%{} is not defined yet", name);
    return values_[name];
  }

  Type type() {
    Type type;
    read(type.dtype);
    read(type.shape);
    if (!accept("{")) return type;
    Ints order;
    std::vector<Layout::Block> blocks;
    for (; !accept("}"); accept(",")) {
      const int axis = number<int>();
      if (accept(":")) {
        blocks.push_back({axis, number<int64_t>()});
      } else {
        order.push_back(axis);
      }
    }
    type.layout = Layout(order, blocks);
    return type;
  }

  Size size() {
    Size sum = accept("-") ? -term() : term();
    while (peek('+') || peek('-')) sum = accept("-") ? sum - term() : (expect("+"), sum + term());
    return sum;
  }

  Size term() {
    Size product = factor();
    while (accept("*")) product = product * factor();
    return product;
  }

  Size factor() {
    if (accept("s")) {
      const int id = number<int>();
      if (id < 0 || std::cmp_greater_equal(id, graph_.symbols().hints().size()))
        throw bad_input("s{} is not declared", id);
      return Size::symbol(id);
    }
    if (!accept("div(")) return number<int64_t>();
    constexpr int deepest = 64;
    if (++depth_ > deepest) throw bad_input("sizes nest deeper than {}", deepest);
    const Size dividend = size();
    expect(",");
    const Size divisor = size();
    expect(")");
    --depth_;
    return floor_div(dividend, divisor);
  }

  void read(int64_t& attr) { attr = number<int64_t>(); }
  void read(double& attr) { attr = number<double>(); }
  void read(Size& attr) { attr = size(); }

  void read(DType& attr) {
    const std::string name = word();
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype) throw bad_input("there is no element type '{}'", name);
    attr = *dtype;
  }

  template <class T>
  void read(std::vector<T>& attr) {
    for (expect("["); !accept("]"); accept(",")) read(attr.emplace_back());
  }

  void read(std::string& attr) {
    expect("\"");
    for (bool escaped = false; !rest_.empty() && (escaped || rest_[0] != '"');
         rest_.remove_prefix(1)) {
      if (escaped || rest_[0] != '\\') attr += escaped && rest_[0] == 'n' ? '\n' : rest_[0];
      escaped = !escaped && rest_[0] == '\\';
    }
    expect("\"");
  }

  void read(Tensor& attr) {
    DType dtype{};
    Ints shape;
    read(dtype);
    read(shape);
    std::vector<double> reals;
    std::vector<Wide> wholes;
    for (int64_t left = count_of(shape); left > 0; --left) {
      if (is_float(dtype)) {
        reals.push_back(number<double>());
      } else {
        wholes.push_back(peek('-') ? Wide{number<int64_t>()} : Wide{number<uint64_t>()});
      }
    }
    attr = Tensor(dtype, shape);
    is_float(dtype) ? assign(attr, reals) : assign(attr, wholes);
  }

  template <class T>
  T number() {
    skip_blanks();
    T value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) throw expected("a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  std::string word() {
    skip_blanks();
    std::string text;
    for (; !rest_.empty(); rest_.remove_prefix(1)) {
      if (std::isalnum(static_cast<unsigned char>(rest_[0])) == 0 && rest_[0] != '_') break;
      text += rest_[0];
    }
    if (text.empty()) throw expected("a name");
    return text;
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  }

  bool peek(char c) {
    skip_blanks();
    return rest_.starts_with(c);
  }

  bool at_end() { return peek('#') || rest_.empty(); }

  bool accept(std::string_view token) {
    if (!peek(token[0]) || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw expected(sformat("'{}'", token));
  }

  Error expected(std::string_view what) const {
    return bad_input("expected {}, but found '{}'", what, rest_.substr(0, 24));
  }

  Graph graph_;
  std::map<std::string, Value> values_;
  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

Graph from_text(std::string_view text) {
  Parser parser;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size());
    try {
      parser.line(text.substr(0, end));
    } catch (const Error& error) {
      throw error.at(sformat("line {}", number));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  Graph graph = parser.finish();
  verify(graph);
  return graph;
}

}  // namespace graft
