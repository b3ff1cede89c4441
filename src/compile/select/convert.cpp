#include "compile/select/convert.h"

#include "codegen/indexing.h"
#include "compile/select/grain.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

/// Shares of a kernel's time. In a neighbour, a cast is nearly free, but a change of layout has it
/// read or write across the grain.
constexpr double fused_cast = 0.1, fused_copy = 0.5, mere_view = 1e-3;
/// For a step that the device refuses: no saving is worth a fallback.
constexpr double prohibitive_seconds = 1e3;

End end_of(const Node& node, const Form& form, const Choice& choice, bool is_fusible) {
  if (node.is(Op::Kind::collective)) return {.form = form, .is_away = choice.exile != Exile::none};
  const Provider& provider = *choice.provider;
  const bool fuses = provider.kind == GRAFT_GRAPH || (provider.fuses() && is_fusible);
  return {form, provider.kind_name(), fuses, choice.exile != Exile::none};
}

/// A library may want a cast's tensors in other layouts than they have.
bool meets_terms(const Node& step, const Terms& terms) {
  return step.is(op::copy) || terms.results.empty() ||
         (terms.operands[0].layout == step.type().layout && terms.results[0] == step.type().layout);
}

}  // namespace

End reading(const Node& node, const Way& way, size_t operand) {
  return end_of(node, way.operands[operand], way.choice, !is_anchor(node));
}

End writing(const Node& node, const Way& way, size_t result) {
  return end_of(node, way.results[result], way.choice, !owns_its_results(node));
}

Types conversion_steps(const Type& given, const Form& taken) {
  const Type last{taken.dtype, given.shape, taken.layout.value_or(given.layout)};
  if (last == given) return {};
  if (last.dtype == given.dtype || last.layout == given.layout) return {last};
  // The layout changes while the elements are small.
  const bool narrows = bits(last.dtype) < bits(given.dtype);
  return {{narrows ? last.dtype : given.dtype, given.shape, narrows ? given.layout : last.layout},
          last};
}

const Node& add_step(Value value, const Type& type) {
  if (type.dtype == value.dtype()) return value.graph().add(op::copy, {value}, {}, {type});
  if (type.layout.is_plain()) return cast(value, type.dtype).node();  // It folds a constant.
  return value.graph().add(op::cast, {value}, {type.dtype}, {type});
}

const Choice& place_step(const Node& step, const std::vector<Known>& known, const End& from,
                         const End& to, Placer& placer) {
  // A library may yet take it as an epilogue.
  const End& side = to.fuses || from.kind.empty() ? to : from;
  const Wish wish{side.kind, from.is_away || to.is_away ? Exile::refused : Exile::none};
  const Choice& choice = placer.choose(step, known, wish);
  return meets_terms(step, choice.terms) ? choice
                                         : placer.choose(step, known, {wish.kind, Exile::refused});
}

double conversion_seconds(Value value, const End& from, const End& to, Placer& placer) {
  const Type given{from.form.dtype, value.shape(), from.form.layout.value()};
  Graph graph = value.graph().sibling();
  std::vector<Known> known;
  Value last = graph.input("", given);
  double total = 0;
  for (const Type& type : conversion_steps(given, to.form)) {
    const Node& step = add_step(last, type);
    judge_new_nodes(graph, known);
    const Choice& choice = place_step(step, known, from, to, placer);
    if (choice.exile != Exile::none && !from.is_away && !to.is_away) total += prohibitive_seconds;
    const double share = have_same_bytes(last.type(), type) ? mere_view
                         : !from.fuses && !to.fuses         ? 1
                         : step.is(op::copy)                ? fused_copy
                                                            : fused_cast;
    total +=
        share * choice.cost * seconds_to_pass(graph, {last.type(), type}, choice.provider->device);
    last = step;
  }
  return total;
}

}  // namespace graft
