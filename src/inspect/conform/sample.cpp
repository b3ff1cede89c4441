#include "inspect/conform/sample.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "ir/text.h"
#include "ops/gather.h"
#include "transform/rebuild.h"

namespace graft::conform {
namespace {

std::vector<std::string> split(const std::string& text, std::string_view separator) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + separator.size();
  }
  return pieces;
}

bool remove_word(std::string& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.erase(0, word.size() + 1);
  return true;
}

/// Puts in the type, and as many sizes as are given.
std::string spelled_out(const std::string& expression, DType dtype, const Ints& sizes) {
  std::string text;
  bool is_quoted = false;
  for (size_t i = 0; i < expression.size(); ++i) {
    const auto symbol = static_cast<size_t>(expression[i + 1] - '0');
    is_quoted ^= expression[i] == '"';
    if (is_quoted) {
      text += expression[i];
    } else if (expression[i] == 's' && symbol < sizes.size()) {
      text += std::to_string(sizes[symbol]);
      ++i;
    } else {
      text += expression[i] == 'T' ? name(dtype) : std::string_view(&expression[i], 1);
    }
  }
  return text;
}

const Node* picker_by(Value indices) {
  for (const Node& node : indices.graph().nodes())
    if (picks_by_index(node) && node.operands[1] == indices) return &node;
  return nullptr;
}

}  // namespace

/// Gives each operand a line of its own, which makes it the text form of a graph.
Graph Sample::parse(const std::string& expression, const Ints& symbols, std::vector<Role>& roles) {
  std::string text;
  for (size_t i = 0; i < symbols.size(); ++i) text += sformat("symbol s{} = {}\n", i, symbols[i]);
  int values = 0;
  std::string previous;
  for (const std::string& call : split(expression, "; ")) {
    const size_t open = call.find('('), close = call.rfind(')');
    std::vector<std::string> arguments = split(call.substr(open + 1, close - open - 1), ", ");
    for (std::string& argument : arguments) {
      if (argument == "_") argument = previous;
      if (argument.starts_with('%') || argument.find('=') != std::string::npos) continue;
      const std::string value = sformat("%{}", values++);
      if (remove_word(argument, "constant")) {
        text += sformat("{} = constant(value={})\n", value, argument);
      } else {
        Role& role = roles.emplace_back(Role{.is_weight = remove_word(argument, "weight")});
        if (remove_word(argument, "positive")) role.spread = Spread::positive;
        if (remove_word(argument, "small")) role.spread = Spread::small;
        if (remove_word(argument, "large")) role.spread = Spread::large;
        if (remove_word(argument, "boxes")) role.spread = Spread::boxes;
        text += sformat("{0} = input(name=\"{0}\") : {1}\n", value, argument);
      }
      argument = value;
    }
    const bool is_named = call.starts_with('%');
    previous = is_named ? call.substr(0, call.find_first_of(" ,")) : sformat("%{}", values++);
    text += sformat("{}{}({}{}\n", is_named ? "" : previous + " = ", call.substr(0, open),
                    join(arguments), call.substr(close));
  }

  Graph graph = from_text(text);
  for (const Node& node : graph.nodes())
    for (const Value result : node.results())
      if (std::ranges::none_of(graph.nodes(), [&](const Node& reader) {
            return std::ranges::count(reader.operands, result) > 0;
          }))
        graph.outputs.push_back({"result", result});
  return graph;
}

Sample::Sample(Spec wanted, uint64_t seed) : spec(std::move(wanted)) {
  graph = parse(str(), {}, roles_);
  primitives = decomposed(graph, [](const Node&) { return true; });
  seed = hash_mix(hash_bytes(spec.expression), seed);
  Tensors data;
  for (const Value input : graph.inputs()) {
    const Role& role = roles_[operands.size()];
    const Node* picking = picker_by(input);
    operands.push_back(picking != nullptr
                           ? draw_indices(*picking, ++seed)
                           : ordinary(input.dtype(), evaluate(input.shape()), role.spread, ++seed));
    if (picking == nullptr && !role.is_weight && role.spread != Spread::boxes)
      data.push_back(operands.back());
  }
  if (spec.fill == Fill::hard && !data.empty()) harden(data, seed);
}

Tensor Sample::draw_indices(const Node& picking, uint64_t seed) {
  const Value value = picking.operands[1];
  const int64_t size = picking.operands[0].dim(std::get<int64_t>(picking.attrs[0])).constant();
  const int64_t first = spec.fill == Fill::hard ? -size : 0;
  Tensor indices = integers_in(value.dtype(), evaluate(value.shape()), first, size, seed);
  if (spec.fill == Fill::ordinary || indices.count() == 0) return indices;

  std::vector<Wide> picks = elements<Wide>(indices);
  picks.front() = -size;
  picks.back() = size - 1;
  if (spec.fill == Fill::bad_index) {
    const std::array<Wide, 4> bad = {size, -size - 1, highest(value.dtype()),
                                     lowest(value.dtype())};
    const Wide pick = picks[picks.size() / 2] = bad[picks.size() % bad.size()];
    status = {1, static_cast<int64_t>(pick), size};
  }
  assign(indices, picks);
  return indices;
}

/// Where many elements meet in one result, a tensor full of extremes would only ever give NaN.
void Sample::harden(const Tensors& tensors, uint64_t seed) const {
  using enum Op::Kind;
  const bool elements_meet = std::ranges::any_of(primitives.nodes(), [](const Node& node) {
    return node.is(reduce) || node.is(contraction) || node.is(serial);
  });
  elements_meet ? sprinkle(tensors.front(), seed) : fill_with_extremes(tensors, seed);
}

Graph Sample::offered(bool varying) const {
  std::vector<Role> roles;
  const Graph parsed = varying
                           ? parse(spelled_out(spec.expression, spec.dtype, {}), spec.sizes, roles)
                           : parse(str(), {}, roles);
  Rebuild pass(parsed);
  size_t next = 0;
  return pass.run([&](const Node& node) -> Values {
    if (!node.is(leaf::input) || !roles[next++].is_weight) return pass.copy(node);
    return {pass.graph().constant(operands[next - 1])};
  });
}

Tensors Sample::inputs() const {
  Tensors tensors;
  for (size_t i = 0; i < operands.size(); ++i)
    if (!roles_[i].is_weight) tensors.push_back(operands[i]);
  return tensors;
}

std::string Sample::str() const { return spelled_out(spec.expression, spec.dtype, spec.sizes); }

}  // namespace graft::conform
