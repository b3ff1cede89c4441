#include "runtime/debug/launch.h"

#include "runtime/debug/excerpt.h"

namespace graft {

Graph Launched::graph() const {
  return excerpt(scene.step.region.inputs, scene.step.region.outputs, scene.binding.symbols);
}

Tensor logical(const Scene& scene, size_t position, const Tensor& bytes) {
  const Region& region = scene.step.region;
  const size_t count = region.inputs.size();
  const Value value = position < count ? region.inputs[position] : region.outputs[position - count];
  const Type& type = value.type();
  const Ints shape = evaluate(type.stored_shape(), scene.binding.symbols);
  const bool is_owned = scene.step.slots[position] == Step::none;
  Tensor stored = is_owned ? Tensor(type.dtype, shape) : carve(bytes, 0, type.dtype, shape);
  if (is_owned) fold(value, stored);
  if (type.layout.is_plain()) return stored;
  Tensor plain(type.dtype, evaluate(type.shape, scene.binding.symbols));
  if (plain.count() > 0) type.layout.unpack(stored, plain);
  return plain;
}

}  // namespace graft
