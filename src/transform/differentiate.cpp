#include "transform/differentiate.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "ops/elementwise.h"
#include "ops/marks.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// The gradients of the pieces of a split are each padded to the whole, and are better joined.
/// Null for any other parts.
Value joined(Values parts) {
  const auto is_padded = [](Value x) {
    return x->is(Pad::op) && known_scalar(x->operands[1]) == 0;
  };
  if (!std::ranges::all_of(parts, is_padded)) return {};
  const Shape whole = parts[0].shape();
  const auto axis = std::ranges::mismatch(whole, parts[0]->operands[0].shape()).in1 - whole.begin();
  std::ranges::sort(parts, {}, [&](Value x) { return x->as<Pad>().before[axis]; });
  Size end = 0;
  for (Value& part : parts) {
    if (part->as<Pad>().before[axis] != end) return {};
    part = part->operands[0];
    Shape shape = part.shape();
    end = end + std::exchange(shape[axis], whole[axis]);
    if (shape != whole) return {};
  }
  return end == whole[axis] ? concat(parts, axis) : Value();
}

Value total(const Values& parts) {
  if (parts.size() < 2) return parts.empty() ? Value() : parts[0];
  if (const Value whole = joined(parts)) return whole;
  Value sum = parts[0];
  for (const Value part : std::span(parts).subspan(1)) sum = sum + part;
  return sum;
}

bool is_view_of_a_leaf(Value x) {
  while (x->operands.size() == 1 && (x->is(Op::Kind::movement) || x->is(op::apart)))
    x = x->operands[0];
  return x->is(Op::Kind::leaf);
}

class Sweep {
 public:
  /// The `given` values are taken as they are, and of those only the `targets` vary.
  Sweep(const Values& results, const Values& given, const Values& targets, bool is_outermost)
      : is_outermost_(is_outermost) {
    std::set<int> seen;
    for (const Value x : given) seen.insert(x.id());
    for (const Value x : targets) states_[x.id()].is_target = true;
    const int first = states_.empty() ? INT32_MAX : states_.begin()->first;
    for (Values pending = results; !pending.empty();) {
      const Value x = pending.back();
      pending.pop_back();
      if (x.id() < first || !is_float(x.dtype()) || !seen.insert(x.id()).second) continue;
      if (nodes_.emplace(x->id, &x.node()).second)
        pending.insert(pending.end(), x->operands.begin(), x->operands.end());
    }
    for (const auto& [id, node] : nodes_)
      if (std::ranges::any_of(node->operands, [&](Value x) { return varies(x); }))
        for (const Value y : node->results())
          if (is_float(y.dtype())) states_[y.id()];
  }

  /// The gradient of each of the `wanted`. One that is listed twice gets it once.
  Values run(const Values& results, const Values& seeds, const Values& wanted, bool is_gated) {
    for (size_t i = 0; i < results.size(); ++i) give(results[i], seeds[i], is_gated);
    for (auto entry = nodes_.rbegin(); entry != nodes_.rend(); ++entry) {
      const Node& node = *entry->second;
      const Origins origins = std::exchange(node.graph->origins, as_gradients(node.origins));
      try {
        visit(node);
      } catch (const Error& error) {
        throw is_outermost_ ? error.at("the gradient of " + node.label()) : error;
      }
      node.graph->origins = origins;
    }
    Values gradients;
    for (const Value x : wanted)
      gradients.push_back(varies(x) ? total(std::exchange(states_[x.id()].parts, {})) : Value());
    return gradients;
  }

 private:
  struct State {
    Values parts;  ///< Of its gradient.
    bool is_target = false;
    bool is_gated = false;  ///< Whether a `select` may have put zeros in its gradient.
  };

  Origins as_gradients(Origins origins) {
    for (auto& origin : origins) {
      auto& twin = twins_[origin];
      if (origin->is_gradient) continue;
      if (!twin)
        twin = std::make_shared<const Origin>(
            Origin{origin->op, origin->name, origin->keeps_types, origin->pass, true});
      origin = twin;
    }
    return origins;
  }

  bool varies(Value x) const { return states_.contains(x.id()); }

  void give(Value x, Value gradient, bool is_gated) {
    if (!gradient || !varies(x)) return;
    State& state = states_[x.id()];
    state.parts.push_back(reshape(sum_to(gradient, x.shape()), x.shape()));
    state.is_gated |= is_gated;
  }

  /// A value of the forward pass, as the backward pass reads it.
  Value saved(Value x) const {
    return is_outermost_ && varies(x) && !is_view_of_a_leaf(x) ? apart(x) : x;
  }

  void visit(const Node& node) {
    Values seeds;
    for (const Value y : node.results())
      seeds.push_back(varies(y) && !states_[y.id()].is_target ? total(states_[y.id()].parts)
                                                              : Value());
    if (std::ranges::count(seeds, Value()) == std::ssize(seeds)) return;

    Values gradients = of_operands(node, seeds);
    const bool is_gated = node.is(Op::Kind::elementwise) && states_[node.id].is_gated;
    for (size_t i = 0; i < gradients.size(); ++i) {
      Value dx = gradients[i];
      if (is_gated && dx && dx != seeds[0] && !node.is(op::select))
        dx = select(equal(seeds[0], 0) & is_nan(dx), 0, dx);
      give(node.operands[i], dx, is_gated || node.is(op::select));
    }
  }

  Values of_operands(const Node& node, const Values& seeds) const {
    Values operands, targets;
    for (const Value x : node.operands) {
      operands.push_back(saved(x));
      if (varies(x)) targets.push_back(operands.back());
    }
    if (node.op->gradient != nullptr) {
      Values all = operands;
      for (const Value y : node.results()) all.push_back(saved(y));
      all.insert(all.end(), seeds.begin(), seeds.end());
      if (Values gradients = node.op->gradient(node.attrs, all); !gradients.empty())
        return gradients;
    }
    if (!node.is(Op::Kind::composite)) return {};
    const Values results = node.op->decompose(node.attrs, operands);
    return Sweep(results, operands, targets, false).run(results, seeds, operands, false);
  }

  const bool is_outermost_;
  std::map<Origins::value_type, Origins::value_type> twins_;
  std::map<int, const Node*> nodes_;
  std::map<int, State> states_;  ///< By id, for the values that vary with the targets.
};

bool is_mark(const Node& node) { return node.op->is_mark; }

}  // namespace

Values differentiate(const Values& results, const Values& seeds, const Values& targets,
                     bool seeds_are_gated) {
  Values floats;
  std::ranges::copy_if(targets, std::back_inserter(floats),
                       [](Value x) { return is_float(x.dtype()); });
  return Sweep(results, targets, floats, true).run(results, seeds, targets, seeds_are_gated);
}

bool has_marks(const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_mark); }

Graph without_marks(const Graph& graph, bool keeps_apart) {
  Rebuild pass(graph);
  return pass.run([&](const Node& node) -> Values {
    if (!is_mark(node)) return pass.copy(node);
    if (node.is(Carried::op))
      throw bad_input("a while_loop can only be compiled by graft.jit")
          .remedy("a Python loop of a fixed length");
    const Value x = pass[node.operands[0]];
    if (keeps_apart && node.is(op::apart) && !is_view_of_a_leaf(x))
      return {apply_op(op::copy, {x})};
    return node.op->decompose(node.attrs, pass.operands(node));
  });
}

}  // namespace graft
