#include "ir/type.h"

#include "base/error.h"

namespace graft {

const Size& Type::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) throw bad_input("{} has too few axes", *this);
  return shape[axis < 0 ? axis + rank() : axis];
}

}  // namespace graft
