#include "import/onnx/nibbles.h"

#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::onnx {
namespace {

/// Of TensorProto.DataType.
constexpr int64_t uint8 = 2, uint4 = 21, int4 = 22;

}  // namespace

bool has_nibbles(const StoredTensor& stored) {
  return stored.element_type == uint4 || stored.element_type == int4;
}

StoredTensor as_bytes(StoredTensor nibbles) {
  nibbles.element_type = uint8;
  nibbles.shape = {count_of(nibbles.shape) / 2 + count_of(nibbles.shape) % 2};
  return nibbles;
}

Value unpacked(Graph& graph, const TensorProto& weight) {
  const bool is_signed = weight.stored.element_type == int4;
  const Value stored = graph.constant(weight.tensor);
  // Flipping the sign bit of a nibble adds 8.
  const Value bytes = unsqueeze(is_signed ? stored ^ 0x88 : stored, {1});
  const Value pairs = (bytes >> graph.constant(tensor_of_integers(DType::u8, {2}, {0, 4}))) & 15;
  const Ints& shape = weight.stored.shape;
  const Value numbers = reshape(
      slice(reshape(pairs, {pairs.type().count()}), 0, 0, count_of(shape)), shape_of(shape));
  return is_signed ? cast(numbers, DType::i8) - 8 : numbers;
}

}  // namespace graft::onnx
