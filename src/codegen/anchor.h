// A kind of kernel, as each execution model lists them.
#pragma once

#include <algorithm>

#include "codegen/recipe.h"
#include "ir/region.h"

namespace graft {

template <class Target>
struct AnchorFor {
  /// Whether this kind of kernel computes the node.
  bool (*takes)(const Node&);
  Terms (*terms)(const Node&, const Target&);
  Recipe (*generate)(const Region&, const Target&);
};

template <const Op& op>
bool is(const Node& node) {
  return node.is(op);
}

inline bool has_doubles(const Node& node) {
  return node.type().dtype == DType::f64 ||
         std::ranges::count(node.operands, DType::f64, &Value::dtype) > 0;
}

inline bool is_loop_body(const Node& node) {
  using enum Op::Kind;
  return node.is(elementwise) || node.is(movement) || node.is(gather) || node.is(reduce);
}

/// The result and any caches are plain. The other operands may be any views.
template <class Target>
Terms any_views(const Node& node, const Target& /*target*/) {
  Terms terms{{}, {Layout()}};
  for (size_t i = 0; i < node.operands.size(); ++i)
    terms.operands.push_back(node.op->reads_as_stored(i) ? Terms::Operand{Layout()}
                                                         : Terms::Operand{.strided = true});
  return terms;
}

}  // namespace graft
