// Defining an op that only the generator knows.
#pragma once

#include "ops/define.h"

namespace graft::simd {

template <class T, class... Names>
OpTraits define_tailored(std::string_view name, Op::Kind kind, Names... attributes) {
  OpTraits op = define<T>(name, kind, attributes...);
  op.is_tailored = true;
  return op;
}

}  // namespace graft::simd
