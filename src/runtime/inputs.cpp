#include "runtime/inputs.h"

#include <algorithm>

#include "base/error.h"

namespace graft {
namespace {

bool varies(const Port& port, size_t axis) { return !port.ranked || port.shape[axis].size < 0; }

std::string declared(const Port& port) {
  std::vector<std::string> sizes;
  for (const Port::Axis& axis : port.shape)
    sizes.push_back(axis.size >= 0      ? std::to_string(axis.size)
                    : axis.name.empty() ? "?"
                                        : axis.name);
  return port.ranked ? sformat("{}{}", port.dtype, sizes) : std::string(name(port.dtype));
}

void check_fits(const Port& port, const Tensor& tensor) {
  auto refuse = [&](std::string_view advice) {
    throw bad_input("the input '{}' must be {}, but is {}", port.name, declared(port),
                    describe(tensor))
        .remedy(std::string(advice));
  };
  if (tensor.dtype() != port.dtype) refuse(sformat("convert it to {}", port.dtype));
  if (tensor.data() == nullptr && tensor.count() > 0) refuse("give it elements: its data is null");
  if (!port.ranked) return;
  if (tensor.shape().size() != port.shape.size())
    refuse(sformat("give it {} axes", port.shape.size()));
  for (size_t axis = 0; axis < port.shape.size(); ++axis)
    if (!varies(port, axis) && tensor.shape()[axis] != port.shape[axis].size)
      refuse(sformat("give axis {} the size {}", axis, port.shape[axis].size));
}

Graph translate(const Model& model, const std::shared_ptr<Symbols>& symbols,
                const std::vector<Shape>& shapes) {
  Graph graph(symbols);
  for (size_t i = 0; i < shapes.size(); ++i)
    graph.input(model.inputs[i].name, {model.inputs[i].dtype, shapes[i]});
  model.translate(graph);
  return graph;
}

Graph trace(const Model& model, const std::vector<Ints>& sizes, bool symbolic) {
  const auto symbols = std::make_shared<Symbols>();
  std::vector<Shape> shapes;
  std::map<std::string, Size> by_name;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Port& port = model.inputs[i];
    Shape& shape = shapes.emplace_back(shape_of(sizes[i]));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!varies(port, axis)) continue;
      shape[axis] = symbols->fresh(sizes[i][axis]);
      if (!symbolic) symbols->specialise(shape[axis]);
      if (!port.ranked || port.shape[axis].name.empty()) continue;
      // A shared name is only a promise, which the guard checks.
      const Size& namesake = by_name.try_emplace(port.shape[axis].name, shape[axis]).first->second;
      if (symbols->hint(namesake) == sizes[i][axis]) symbols->equal(namesake, shape[axis]);
    }
  }

  auto simplify = [&] {
    const std::vector<Shape> before = shapes;
    for (Shape& shape : shapes)
      for (Size& size : shape) size = symbols->simplified(size);
    return shapes != before;
  };
  simplify();
  // Once guards have equated some symbols, a fresh start spells equal sizes alike.
  for (;;) {
    Graph graph = translate(model, symbols, shapes);
    if (!simplify()) return graph;
  }
}

}  // namespace

std::vector<Tensor> checked_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Tensor>& given) {
  for (const auto& [name, tensor] : given)
    if (std::ranges::count(ports, name, &Port::name) == 0) {
      std::vector<std::string> names;
      for (const Port& port : ports) names.push_back(port.name);
      throw bad_input("the model has no input '{}'", name).remedy(suggest(name, names));
    }
  std::vector<Tensor> tensors;
  for (const Port& port : ports) {
    const auto found = given.find(port.name);
    if (found == given.end())
      throw bad_input("the input '{}' is missing", port.name)
          .remedy(sformat("give it as {}", declared(port)));
    const Tensor& tensor = found->second;
    check_fits(port, tensor);
    const bool aligned =
        reinterpret_cast<uintptr_t>(tensor.data()) % element_bytes(tensor.dtype()) == 0;
    tensors.push_back(aligned ? tensor : cloned(tensor));
  }
  return tensors;
}

Graph trace(const Model& model, const std::vector<Ints>& shapes) {
  try {
    return trace(model, shapes, true);
  } catch (const Error&) {
    // With plain numbers, what was too hard for the algebra works, and a real error reads better.
    return trace(model, shapes, false);
  }
}

std::optional<Ints> bind_symbols(const Model& model, const Graph& graph,
                                 const std::vector<Ints>& shapes) {
  Ints values;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i].size() != graph.inputs()[i].shape().size()) return std::nullopt;
    for (size_t axis = 0; axis < shapes[i].size(); ++axis)
      if (varies(model.inputs[i], axis)) values.push_back(shapes[i][axis]);
  }
  const auto& guards = graph.symbols().guards();
  if (std::ranges::all_of(guards, [&](const Guard& guard) { return guard.holds(values); }))
    return values;
  return std::nullopt;
}

}  // namespace graft
