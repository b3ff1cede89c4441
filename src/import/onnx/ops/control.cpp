// The ops with subgraphs, spelled out as jumps when the model is loaded.
#include "import/onnx/ops/control.h"

#include <algorithm>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/sequence.h"
#include "import/onnx/tensors.h"
#include "ops/gather.h"

namespace graft::onnx {
namespace {

Variables part(const Variables& all, size_t first, size_t end = SIZE_MAX) {
  return {all.begin() + static_cast<ptrdiff_t>(first),
          all.begin() + static_cast<ptrdiff_t>(std::min(end, all.size()))};
}

Variables operator+(Variables first, const Variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void check_count(std::string_view what, size_t count, size_t least) {
  if (count < least)
    throw malformed(bad_input("it needs at least {} {}, but has {}", least, what, count));
}

Variables branch(Expansion& e) {
  const GraphProto& yes = e.subgraph("then_branch");
  const GraphProto& no = e.subgraph("else_branch");
  if (e.node.inputs.size() != 1 || e.node.inputs[0] == absent)
    throw malformed(bad_input("it needs one input, the condition"));
  if (yes.outputs.size() != no.outputs.size())
    throw malformed(bad_input("one branch has {} outputs, and the other {}", yes.outputs.size(),
                              no.outputs.size()));
  const size_t to_else = e.jump_unless(e.node.inputs[0], {});
  const size_t from_then = e.jump(e.inlined(yes));
  e.label({to_else});
  return e.label({from_then, e.jump(e.inlined(no))});
}

/// Given the number of a round, the most rounds, and a condition. The last two may be absent.
Item starts_round(Call& c) {
  Value starts =
      c.has(2) ? cast(c.scalar(2), DType::boolean) : scalar(c.graph(), DType::boolean, 1);
  c.ignore(0);
  if (c.has(1)) starts = starts & less(c[0], cast(c.scalar(1), DType::i64));
  return starts;
}

}  // namespace

Variables repeat(Expansion& e, Variable rounds, const Round& initial, size_t collections,
                 const std::function<Round(Variable index, const Variables& carried)>& body) {
  const Variable zero = e.emit({}, [](Call& c) { return size_value(c.graph(), 0); });
  const Variable empty = e.emit({}, [](Call& /*c*/) { return Values(); });
  const Variable starts = e.emit({zero, rounds, initial.goes_on}, starts_round);
  const size_t lists = 2 + initial.carried.size();
  size_t way_out = 0;
  e.repeat(Variables{starts, zero} + initial.carried + Variables(collections, empty),
           [&](const Variables& now) {
             way_out = e.jump_unless(now[0], part(now, 2));
             const Round round = body(now[1], part(now, 2, lists));
             const Variable index = e.emit({now[1]}, [](Call& c) { return c[0] + 1; });
             Variables next =
                 Variables{e.emit({index, rounds, round.goes_on}, starts_round), index} +
                 round.carried;
             for (size_t i = 0; i < collections; ++i)
               next.push_back(e.emit({now[lists + i], round.collected[i]},
                                     [](Call& c) { return inserted(c, c.item(0), c[1]); }));
             return next;
           });
  return e.label({way_out});
}

namespace {

/// After no rounds, only the body's declaration can tell the type of the result.
Variable stack(Expansion& e, Variable sequence, const ValueInfo& element) {
  return e.emit({sequence}, [&element](Call& c) {
    Ints shape = {0};
    for (const Port::Axis& axis : element.port.shape)
      shape.push_back(std::max<int64_t>(axis.size, 0));
    const DType dtype = element.element_type != 0 ? dtype_of(element.element_type) : DType::f32;
    return stacked(c, c.item(0), c.graph().constant(Tensor(dtype, shape)));
  });
}

Variables loop(Expansion& e) {
  const GraphProto& body = e.subgraph("body");
  Variables inputs = e.node.inputs;
  inputs.resize(std::max<size_t>(inputs.size(), 2), absent);
  const size_t carried = inputs.size() - 2;
  check_count("outputs of its body", body.outputs.size(), 1 + carried);
  Variables results =
      repeat(e, inputs[0], {.carried = part(inputs, 2), .goes_on = inputs[1]},
             body.outputs.size() - 1 - carried, [&](Variable index, const Variables& now) {
               const Variable yes =
                   e.emit({}, [](Call& c) { return scalar(c.graph(), DType::boolean, 1); });
               const Variables outputs = e.inlined(body, Variables{index, yes} + now);
               return Round{part(outputs, 1, 1 + carried), part(outputs, 1 + carried), outputs[0]};
             });
  for (size_t i = carried; i < results.size(); ++i)
    results[i] = stack(e, results[i], body.outputs[1 + i]);
  return results;
}

/// How a Scan goes through one of its inputs or outputs.
struct Walk {
  int64_t axis = 0;
  bool backwards = false;
};

std::vector<Walk> walks(Expansion& e, const std::string& axes_name,
                        const std::string& directions_name, size_t count) {
  const Ints axes = e.integers(axes_name, Ints(count));
  const Ints directions = e.integers(directions_name, Ints(count));
  check_length(axes_name, axes, count);
  check_length(directions_name, directions, count);
  std::vector<Walk> result;
  for (size_t i = 0; i < count; ++i) result.push_back({axes[i], directions[i] != 0});
  return result;
}

Item common_length(Call& c, const std::vector<Walk>& walks) {
  const Values inputs = c.inputs();
  const auto length = [&](size_t i) {
    return inputs[i].dim(normal_axis(walks[i].axis, inputs[i].rank()));
  };
  for (size_t i = 1; i < inputs.size(); ++i)
    if (!c.symbols().equal(length(i), length(0)))
      throw bad_input("it goes through inputs of the lengths {} and {}", length(0), length(i))
          .remedy("check the shapes of the inputs");
  return size_value(c.graph(), length(0));
}

/// The inputs are the states and then those to go through, and so are the outputs.
Variables scan_over(Expansion& e, const Variables& inputs, const std::vector<Walk>& walks,
                    const GraphProto& declared,
                    const std::function<Variables(const Variables&)>& body) {
  const size_t states = inputs.size() - walks.size();
  const size_t outputs = declared.outputs.size();
  const Variables scanned = part(inputs, states);
  const Variable length = e.emit(scanned, [=](Call& c) { return common_length(c, walks); });
  Variables results = repeat(
      e, length, {part(inputs, 0, states)}, outputs - states, [&](Variable index, Variables now) {
        for (size_t i = 0; i < walks.size(); ++i)
          now.push_back(e.emit({scanned[i], index}, [walk = walks[i]](Call& c) {
            return take(c[0], walk.backwards ? -1 - c[1] : c[1], walk.axis);
          }));
        const Variables next = body(now);
        return Round{part(next, 0, states), part(next, states)};
      });
  for (size_t i = states; i < outputs; ++i) results[i] = stack(e, results[i], declared.outputs[i]);
  return results;
}

/// Turns and moves the first axis of what a Scan has collected.
Value arranged(Value x, const Walk& walk) {
  if (walk.backwards) x = slice(x, 0, x.dim(0) - 1, x.dim(0), -1);
  Ints order = axes_between(1, x.rank());
  order.insert(order.begin() + normal_axis(walk.axis, x.rank()), 0);
  return transpose(x, order);
}

Variables scan_inputs(Expansion& e) {
  const GraphProto& body = e.subgraph("body");
  const size_t outputs = body.outputs.size();
  const bool is_batched = e.node.opset < 9;
  const int64_t count = e.integer("num_scan_inputs");
  if (count < 1) throw malformed(bad_input("num_scan_inputs must be positive, not {}", count));
  check_count("inputs", e.node.inputs.size(), static_cast<size_t>(count) + (is_batched ? 1 : 0));
  if (is_batched && e.node.inputs[0] != absent) throw unsupported("sequence_lens");
  const Variables inputs = part(e.node.inputs, is_batched ? 1 : 0);
  const size_t states = inputs.size() - count;
  check_count("outputs of its body", outputs, states);

  const std::vector<Walk> in =
      walks(e, "scan_input_axes", is_batched ? "directions" : "scan_input_directions", count);
  const auto scan = [&](const Variables& given) {
    return scan_over(e, given, in, body,
                     [&](const Variables& now) { return e.inlined(body, now); });
  };
  if (is_batched) return scan_over(e, inputs, std::vector<Walk>(inputs.size()), body, scan);

  Variables results = scan(inputs);
  const std::vector<Walk> out =
      walks(e, "scan_output_axes", "scan_output_directions", outputs - states);
  for (size_t i = states; i < outputs; ++i)
    results[i] =
        e.emit({results[i]}, [walk = out[i - states]](Call& c) { return arranged(c[0], walk); });
  return results;
}

/// Every round gets the whole of an input that is a tensor.
Item element_or_tensor(Call& c) {
  const Value index = c[1];
  if (std::holds_alternative<Value>(c.item(0))) return c[0];
  return element_of(c, sequence_input(c, 0), index);
}

Variables sequence_map(Expansion& e) {
  const GraphProto& body = e.subgraph("body");
  check_count("inputs", e.node.inputs.size(), 1);
  const Variable length =
      e.emit({e.node.inputs[0]}, [](Call& c) { return length_of(c, sequence_input(c, 0)); });
  return repeat(e, length, {}, body.outputs.size(), [&](Variable index, const Variables&) {
    Variables elements;
    for (const Variable input : e.node.inputs)
      elements.push_back(e.emit({input, index}, element_or_tensor));
    return Round{.collected = e.inlined(body, elements)};
  });
}

constexpr Translator table[] = {
    {"Identity", [](Call& c) { return c.item(0); }},
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan_inputs},
    {"SequenceMap", sequence_map},
};

}  // namespace

Translators control_ops() { return table; }

}  // namespace graft::onnx
