#include "ir/op.h"

#include <algorithm>

namespace graft {
namespace {

std::vector<const Op*>& registry() {
  static std::vector<const Op*> ops;
  return ops;
}

auto position_of(std::string_view name) {
  return std::ranges::lower_bound(registry(), name, {}, &Op::name);
}

}  // namespace

Op::Op(OpTraits traits) : OpTraits(std::move(traits)) {
  registry().insert(position_of(name), this);
}

const std::vector<const Op*>& all_ops() { return registry(); }

const Op* find_op(std::string_view name) {
  const auto found = position_of(name);
  return found != registry().end() && (*found)->name == name ? *found : nullptr;
}

Attrs bind_attrs(Attrs attrs, std::span<const int64_t> symbols) {
  for (Attr& attr : attrs)
    if (auto* shape = std::get_if<Shape>(&attr)) *shape = shape_of(evaluate(*shape, symbols));
  return attrs;
}

Shape respelled(Shape shape, const Shape& symbols) {
  for (Size& size : shape)
    size = size.substitute([&](const Size::Atom& atom) { return symbols[atom.id]; });
  return shape;
}

Attrs respelled(Attrs attrs, const Shape& symbols) {
  for (Attr& attr : attrs)
    if (Shape* shape = std::get_if<Shape>(&attr)) *shape = respelled(*shape, symbols);
  return attrs;
}

}  // namespace graft
