#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/file.h"
#include "base/hash.h"
#include "device/resident.h"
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

/// `lend` takes the arguments of `Session::borrow`, for an array that is not on the host.
template <class Lend>
std::optional<Tensor> borrow_with(Lend lend, nb::handle array) {
  const auto view = std::make_shared<DenseArray>();
  if (array.is_none() || !nb::try_cast(array, *view, /*convert=*/false)) return std::nullopt;
  for (const auto& [dtype, code] : codes) {
    if (dlpack_type(dtype) != view->dtype()) continue;
    const std::vector<int64_t> shape(view->shape_ptr(), view->shape_ptr() + view->ndim());
    if (view->device_type() != nb::device::cpu::value) {
      // Only when it is asked in so many words does PyTorch order its work before the default
      // stream.
      if (nb::hasattr(array, "__dlpack__"))
        array.attr("__dlpack__")(nb::arg("stream") = nb::none());
      return lend(dtype, shape,
                  Resident::Address{view->device_type(), view->device_id(),
                                    const_cast<void*>(view->data())},
                  view);
    }
    if (reinterpret_cast<uintptr_t>(view->data()) % view->itemsize() != 0) break;
    return Tensor(dtype, shape, view->data(), view);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Tensor> borrow(const Session& session, nb::handle array) {
  return borrow_with([&](const auto&... all) { return session.borrow(all...); }, array);
}

std::optional<Tensor> borrow(Device& device, nb::handle array) {
  return borrow_with([&](const auto&... all) { return borrow(device, all...); }, array);
}

std::optional<Tensor> view_of(nb::handle array) {
  return borrow_with([](const auto&...) { return std::nullopt; }, array);
}

nb::object to_capsule(const Tensor& tensor, const std::vector<size_t>& order) {
  const Tensor host =
      tensor.resident() == nullptr ? tensor : without_gil([&] { return tensor.to_host(); });
  std::vector<size_t> shape(order.size());
  std::vector<int64_t> strides(order.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0; stride *= std::max<int64_t>(host.shape().at(i), 1)) {
    shape.at(order[i]) = host.shape().at(i);
    strides[order[i]] = stride;
  }
  return nb::ndarray<>(host.data(), shape.size(), shape.data(), holder(host), strides.data(),
                       dlpack_type(host.dtype()), nb::device::cpu::value)
      .cast();
}

uint64_t sample_hash(const std::vector<Tensor>& tensors) {
  // Each place is a cache miss, in every call.
  constexpr size_t places = 1024, run = 64;
  const size_t each = std::max<size_t>(places / std::max<size_t>(tensors.size(), 1), 2);
  uint64_t hash = 0;
  for (const Tensor& tensor : tensors) {
    const std::string_view bytes = bytes_of(tensor);
    const size_t step = std::max(run, bytes.size() > run ? (bytes.size() - run) / (each - 1) : 0);
    for (size_t at = 0; at < bytes.size(); at += step)
      hash = hash_mix(hash, hash_bytes(bytes.substr(at, run)));
  }
  return hash;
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
  if (is_mapped(tensor.data()))
    return nb::ndarray<nb::array_api, nb::ro>(address.data, shape.size(), shape.data(),
                                              holder(tensor), nullptr, dlpack_type(tensor.dtype()),
                                              address.device_type)
        .cast();
  return nb::ndarray<nb::array_api>(address.data, shape.size(), shape.data(), holder(tensor),
                                    nullptr, dlpack_type(tensor.dtype()), address.device_type,
                                    address.device_id)
      .cast();
}

}  // namespace graft
