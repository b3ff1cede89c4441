// Writes the text form of a graph.
#include <algorithm>

#include "ir/text.h"

namespace graft {
namespace {

std::string spell(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

std::string spell(const Tensor& tensor) {
  std::string text = describe(tensor) + " ";
  if (tensor.count() > small_count) return text + "...";
  if (is_float(tensor.dtype())) return text + join(elements<double>(tensor), " ");
  return text + join(elements<Wide>(tensor), " ");
}

std::string spell(Value value) { return sformat("%{}", value.id()); }

template <class T>
std::string spell(const T& attribute) {
  return sformat("{}", attribute);
}

std::string line_of(const Node& node) {
  std::vector<std::string> results;
  std::vector<std::string> arguments;
  for (const Value result : node.results()) results.push_back(spell(result));
  for (const Value operand : node.operands) arguments.push_back(spell(operand));
  for (size_t i = 0; i < node.attrs.size(); ++i)
    arguments.push_back(sformat("{}={}", node.op->attributes[i].first,
                                std::visit([](const auto& a) { return spell(a); }, node.attrs[i])));
  std::string line =
      sformat("{} = {}({}) : {}", join(results), node.op->name, join(arguments), join(node.types));
  if (node.origins.empty() || node.is(Op::Kind::leaf)) return line;
  std::string label = node.label();
  std::ranges::replace(label, '\n', ' ');
  return line + "  # " + label;
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  const Ints& hints = graph.symbols().hints();
  for (size_t id = 0; id < hints.size(); ++id) text += sformat("symbol s{} = {}\n", id, hints[id]);
  for (const Guard& guard : graph.symbols().guards()) text += sformat("guard {}\n", guard);
  for (const Node& node : graph.nodes()) text += line_of(node) + "\n";
  for (const Output& output : graph.outputs)
    text += sformat("output {} = {}{}\n", spell(output.name), spell(output.value),
                    output.overwrites ? " overwrites " + spell(output.overwrites) : "");
  return text;
}

}  // namespace graft
