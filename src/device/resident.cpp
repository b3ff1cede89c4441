#include "device/resident.h"

#include "base/error.h"

namespace graft {
namespace {

bool speaks_dlpack(const Device& device) {
  return device.description().dlpack_type != 0 && device.calls().export_memory != nullptr &&
         device.calls().import_memory != nullptr;
}

}  // namespace

void DeviceElements::download(void* to, size_t bytes) const {
  home->driver()->check_usable();
  written.wait();
  home->download(nullptr, to, home->address(buffer.memory, buffer.offset), bytes);
}

Resident::Address DeviceElements::address() const {
  if (!speaks_dlpack(*home))
    throw bad_input("the device '{}' cannot share its memory through DLPack", home->name())
        .remedy("copy the tensor to the host");
  home->driver()->check_usable();
  written.wait();
  const Driver& driver = *home->driver();
  return {home->description().dlpack_type, driver.index,
          static_cast<char*>(
              driver.call(home->calls().export_memory, static_cast<graft_memory*>(buffer.memory))) +
              buffer.offset};
}

const DeviceElements* elements_on(const Device& device, const Tensor& tensor) {
  const auto* elements = dynamic_cast<const DeviceElements*>(tensor.resident());
  return elements != nullptr && elements->home.get() == &device ? elements : nullptr;
}

Tensor to_device(Device& device, const Tensor& tensor) {
  if (elements_on(device, tensor) != nullptr) return tensor;
  Tensor source = tensor.to_host();
  if (device.space() == Space::host) return tensor.resident() != nullptr ? source : cloned(source);
  device.driver()->check_usable();
  Buffer buffer = device.memory(Space::device)
                      .take(static_cast<int64_t>(source.bytes()), Allocator::Use::result);
  device.upload(nullptr, device.address(buffer.memory, 0), source.data(), source.bytes());
  return {source.dtype(), source.shape(),
          std::make_shared<DeviceElements>(device.shared_from_this(), std::move(buffer), Fence())};
}

Tensor borrow(Device& device, DType dtype, Ints shape, const Resident::Address& address,
              std::shared_ptr<const void> owner) {
  const Driver& driver = *device.driver();
  const bool is_here = speaks_dlpack(device) && address.device_id == driver.index &&
                       address.device_type == device.description().dlpack_type;
  graft_memory* memory =
      is_here ? driver.call(device.calls().import_memory, address.data) : nullptr;
  if (memory == nullptr)
    throw bad_input("'{}' cannot read this memory of DLPack's device ({}, {})", device.name(),
                    address.device_type, address.device_id)
        .remedy("copy the tensor to the host");
  return {dtype, std::move(shape),
          std::make_shared<DeviceElements>(device.shared_from_this(),
                                           Buffer{std::move(owner), memory}, Fence(), true)};
}

}  // namespace graft
