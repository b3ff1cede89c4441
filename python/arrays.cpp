#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "gil.h"

namespace graft {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;
using DenseArray = nb::ndarray<nb::ro, nb::c_contig>;

constexpr std::pair<DType, Code> codes[] = {
    {DType::f32, Code::Float},    {DType::f64, Code::Float}, {DType::f16, Code::Float},
    {DType::bf16, Code::Bfloat},  {DType::i64, Code::Int},   {DType::i32, Code::Int},
    {DType::i16, Code::Int},      {DType::i8, Code::Int},    {DType::u64, Code::UInt},
    {DType::u32, Code::UInt},     {DType::u16, Code::UInt},  {DType::u8, Code::UInt},
    {DType::boolean, Code::Bool},
};

nb::dlpack::dtype dlpack_type(DType dtype) {
  const auto* row = std::find_if(std::begin(codes), std::end(codes),
                                 [&](const auto& code) { return code.first == dtype; });
  return {static_cast<uint8_t>(row->second), static_cast<uint8_t>(bits(dtype)), 1};
}

nb::capsule holder(const Tensor& tensor) {
  return {new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); }};
}

}  // namespace

std::optional<Tensor> borrow(const Session& session, nb::handle array) {
  const auto view = std::make_shared<DenseArray>();
  if (array.is_none() || !nb::try_cast(array, *view, /*convert=*/false)) return std::nullopt;
  for (const auto& [dtype, code] : codes) {
    if (dlpack_type(dtype) != view->dtype()) continue;
    const std::vector<int64_t> shape(view->shape_ptr(), view->shape_ptr() + view->ndim());
    if (view->device_type() != nb::device::cpu::value)
      return session.borrow(
          dtype, shape, {view->device_type(), view->device_id(), const_cast<void*>(view->data())},
          view);
    if (reinterpret_cast<uintptr_t>(view->data()) % view->itemsize() != 0) break;
    return Tensor(dtype, shape, view->data(), view);
  }
  return std::nullopt;
}

nb::object to_numpy(const Tensor& tensor) {
  // NumPy has no bfloat16 of its own, and so cannot import one.
  const bool foreign = tensor.dtype() == DType::bf16;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());

  const nb::object array =
      nb::ndarray<nb::numpy>(tensor.data(), shape.size(), shape.data(), holder(tensor), nullptr,
                             dlpack_type(foreign ? DType::u16 : tensor.dtype()))
          .cast();
  return foreign ? array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16")) : array;
}

nb::object to_dlpack(const Tensor& tensor) {
  Resident::Address address{nb::device::cpu::value, 0, tensor.data()};
  if (const Resident* elements = tensor.resident())
    address = without_gil([&] { return elements->address(); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::array_api>(address.data, shape.size(), shape.data(), holder(tensor),
                                    nullptr, dlpack_type(tensor.dtype()), address.device_type,
                                    address.device_id)
      .cast();
}

}  // namespace graft
