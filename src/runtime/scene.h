// One step of a run, as those see it who look at each.
#pragma once

#include <functional>

#include "runtime/binding.h"

namespace graft {

/// All the work before it has ended.
class Scene {
 public:
  Scene(const Binding& binding, size_t index)
      : binding(binding), index(index), step(binding.program->steps[index]) {}
  virtual ~Scene() = default;

  /// Returns when the step has ended. A witness must call it once, or throw.
  virtual void carry_out() = 0;
  /// A copy of what one of the step's slots now holds.
  virtual Tensor bytes(size_t position) const = 0;

  const Binding& binding;
  const size_t index;
  const Step& step;
};

using Witness = std::function<void(Scene&)>;

}  // namespace graft
