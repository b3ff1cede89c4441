#include "export/onnx_sizes.h"

#include "base/format.h"

namespace graft::exporting {

void Sizes::note_input(const Name& name, const Shape& shape) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    shown_.try_emplace(shape[axis], name, axis);
}

Shape Sizes::bound(const Shape& shape) const {
  return all_fixed_ ? shape_of(evaluate(shape, symbols_.hints())) : shape;
}

std::vector<Axis> Sizes::axes(const Shape& shape) {
  std::vector<Axis> axes;
  for (const Size& size : bound(shape)) {
    // A guard may have fixed it.
    const Size known = symbols_.simplified(size);
    axes.push_back(known.is_constant()
                       ? Axis(known.constant())
                       : labels_.try_emplace(size, sformat("n{}", labels_.size())).first->second);
  }
  return axes;
}

Name Sizes::list(const Shape& sizes) {
  const Shape known = bound(sizes);
  if (is_static(known)) return constant(evaluate(known));
  Names parts;
  for (const Size& size : known) parts.push_back(single(size));
  return parts.size() == 1 ? parts[0] : out_.node("Concat", parts, {{"axis", int64_t{0}}});
}

Name Sizes::scalar(const Size& size) {
  const Size known = bound({size})[0];
  return known.is_constant()
             ? out_.initializer(tensor_of_integers(DType::i64, {}, {known.constant()}))
             : out_.node("Squeeze", {single(known)});
}

Name Sizes::constant(const Ints& numbers) {
  return out_.initializer(tensor_of_integers(DType::i64, {std::ssize(numbers)}, numbers));
}

Name Sizes::single(const Size& size) {
  if (!computed_.contains(size)) computed_.emplace(size, compute(size));
  return computed_.at(size);
}

Name Sizes::compute(const Size& size) {
  if (size.is_constant()) return constant({size.constant()});
  if (const auto found = shown_.find(size); found != shown_.end()) {
    const auto& [input, axis] = found->second;
    return out_.node("Gather", {out_.node("Shape", {input}), single(axis)});
  }
  auto combine = [&](std::string_view op, Name& total, const Name& more) {
    total = total.empty() ? more : out_.node(op, {total, more});
  };
  Name sum = size.constant() != 0 ? single(size.constant()) : "";
  for (const auto& [coefficient, factors] : size.terms()) {
    Name product = coefficient != 1 ? single(coefficient) : "";
    for (const auto& factor : factors) combine("Mul", product, compute(*factor));
    combine("Add", sum, product);
  }
  return sum;
}

Name Sizes::compute(const Size::Atom& atom) {
  if (atom.kind == Size::Atom::Kind::symbol) {
    const Size symbol = Size::symbol(atom.id);
    if (shown_.contains(symbol)) return single(symbol);
    assumed_.insert(symbol);
    return single(symbols_.hint(symbol));
  }
  const Name dividend = single(atom.dividend);
  Name divisor = single(atom.divisor);
  if (!atom.divisor.is_constant())
    divisor = out_.node("Where", {out_.node("Equal", {divisor, single(0)}), single(1), divisor});
  // Div rounds toward zero, and Mod has the divisor's sign.
  const Name multiple = out_.node("Sub", {dividend, out_.node("Mod", {dividend, divisor})});
  return out_.node("Div", {multiple, divisor});
}

}  // namespace graft::exporting
