// How the kernels of the serial primitives see a tensor, whatever the execution model.
#pragma once

#include "codegen/code.h"
#include "codegen/source.h"
#include "ir/region.h"

namespace graft {

/// A tensor as [outer, length, inner], in the templates' variables.
struct Lines {
  Shape before, after;
  Size length, outer, inner, position;

  Lines(const Shape& shape, int64_t axis)
      : before(shape.begin(), shape.begin() + axis),
        after(shape.begin() + axis + 1, shape.end()),
        length(shape[axis]),
        outer(Size::index("outer", product(before))),
        inner(Size::index("inner", product(after))),
        position(Size::index("position", length)) {}

  Size count() const { return product(before) * product(after); }
  bool are_lone() const { return product(after) == 1; }

  Index at(const Size& along) const {
    Index index = unflatten(outer, before);
    index.push_back(along);
    for (const Size& i : unflatten(inner, after)) index.push_back(i);
    return index;
  }

  Holes with_sizes(Code& out, Holes holes) const {
    holes.insert({{"outer", out.invariant(product(before))},
                  {"length", out.invariant(length)},
                  {"inner", out.invariant(product(after))}});
    return holes;
  }
};

}  // namespace graft
