// Parses an Einsum equation, and contracts its operands pair by pair.
#include "import/onnx/ops/einsum.h"

#include <algorithm>

#include "import/onnx/ops/common.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

/// A character for each axis. Those under an ellipsis get codes below the letters, counted from
/// the last one, so that they line up as in broadcasting.
using Labels = std::string;

struct Term {
  Value value;
  Labels labels;
};

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}
bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Test>
Labels those(Labels labels, Test test) {
  std::erase_if(labels, [&](char label) { return !test(label); });
  return labels;
}

Labels ellipsis(int64_t axes) {
  Labels labels;
  for (; axes > 0; --axes) labels += static_cast<char>(axes);
  return labels;
}

Labels parse_term(std::string text, int64_t ellipsis_axes) {
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, is_letter))
    throw bad_input("the term '{}' of its equation may hold only letters and one '...'", text);
  return dots == std::string::npos ? text : text.insert(dots, ellipsis(ellipsis_axes));
}

Shape sizes_of(const Term& term, const Labels& labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(term.value.shape()[term.labels.find(label)]);
  return shape;
}

Value ordered(const Term& term, const Labels& labels) {
  Ints order;
  for (const char label : labels) order.push_back(static_cast<int64_t>(term.labels.find(label)));
  return transpose(term.value, order);
}

/// Takes the diagonal where a label repeats, and sums over the labels that are not `needed`.
Term reduced(Term term, const Labels& needed) {
  Value& x = term.value;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const auto first = static_cast<int>(term.labels.find(term.labels[axis]));
    if (first == axis && has(needed, term.labels[axis])) continue;
    if (!x.graph().symbols().equal(x.dim(first), x.dim(axis)))
      throw bad_input("the axes {} and {} of {} share a label, but not a size", first, axis,
                      x.type());
    x = squeeze(first == axis
                    ? sum(x, {axis})
                    : gather(x, unsqueeze(positions(x, first), axes_between(0, first)), axis),
                {axis});
    term.labels.erase(axis, 1);
  }
  return term;
}

Term contract(Term a, Term b, const Labels& needed) {
  a = reduced(a, needed + b.labels);
  b = reduced(b, needed + a.labels);
  // A matrix product does not broadcast its inner size, so such an axis is summed on each side.
  Symbols& symbols = a.value.graph().symbols();
  const Labels kept = needed + those(a.labels + b.labels, [&](char label) {
                        if (has(needed, label)) return false;
                        const Size m = sizes_of(a, {label})[0];
                        const Size n = sizes_of(b, {label})[0];
                        if (symbols.equal(m, n)) return true;
                        if (symbols.equal(m, 1) || symbols.equal(n, 1)) return false;
                        throw bad_input("the sizes {} and {} of a summed axis differ", m, n);
                      });
  a = reduced(a, kept);
  b = reduced(b, kept);

  const Labels batch = those(a.labels, [&](char l) { return has(b.labels, l) && has(needed, l); });
  const Labels inner = those(a.labels, [&](char l) { return has(b.labels, l) && !has(needed, l); });
  const Labels rows = those(a.labels, [&](char l) { return !has(b.labels, l); });
  const Labels cols = those(b.labels, [&](char l) { return !has(a.labels, l); });

  const auto matrices = [&](const Term& term, const Labels& first, const Labels& second) {
    return reshape(ordered(term, batch + first + second),
                   joined(sizes_of(term, batch),
                          {product(sizes_of(term, first)), product(sizes_of(term, second))}));
  };
  const Value result = matmul(matrices(a, rows, inner), matrices(b, inner, cols));
  const Shape shape =
      joined(dims(result, 0, std::ssize(batch)), joined(sizes_of(a, rows), sizes_of(b, cols)));
  return {reshape(result, shape), batch + rows + cols};
}

}  // namespace

Value einsum(std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  if (std::ranges::count(rest, ',') != std::ssize(operands))
    throw bad_input("the equation '{}' does not have {} operands", equation, operands.size());

  std::vector<Term> terms;
  Labels all;
  int64_t broadcast_axes = 0;
  for (const Value x : operands) {
    const std::string text = rest.substr(0, rest.find(','));
    rest.erase(0, text.size() + 1);
    const int64_t unnamed = x.rank() - std::ranges::count_if(text, is_letter);
    terms.push_back({x, parse_term(text, unnamed)});
    if (std::ssize(terms.back().labels) != x.rank())
      throw bad_input("the term '{}' does not name each axis of {}", text, x.type());
    broadcast_axes = std::max(broadcast_axes, unnamed);
    all += terms.back().labels;
  }

  std::ranges::sort(all);
  const Labels output = arrow != std::string::npos
                            ? parse_term(equation.substr(arrow + 2), broadcast_axes)
                            : ellipsis(broadcast_axes) + those(all, [&](char l) {
                                return is_letter(l) && std::ranges::count(all, l) == 1;
                              });
  for (const char label : output)
    if (!has(all, label) || std::ranges::count(output, label) > 1)
      throw bad_input("in '{}', the result's label '{}' is new or repeated", equation, label);

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(result, terms[i], needed);
  }
  return ordered(reduced(result, output), output);
}

}  // namespace graft::onnx
