// Tensors that stay in a device's memory.
#pragma once

#include "device/device.h"

namespace graft {

class DeviceElements final : public Resident {
 public:
  DeviceElements(std::shared_ptr<Device> home, Buffer buffer, Fence written, bool is_lent = false)
      : home(std::move(home)),
        buffer(std::move(buffer)),
        written(std::move(written)),
        is_lent(is_lent) {}

  std::string device() const override { return home->name(); }
  void download(void* to, size_t bytes) const override;
  Address address() const override;

  const std::shared_ptr<Device> home;
  const Buffer buffer;
  const Fence written;
  /// By another library, which may change them as soon as a run has returned.
  const bool is_lent;
};

/// Null unless the tensor lies on this very device.
const DeviceElements* elements_on(const Device& device, const Tensor& tensor);

/// A copy in the memory in which the device computes, unless it is in the device's own already.
Tensor to_device(Device& device, const Tensor& tensor);

/// A tensor over another library's memory, which `owner` keeps alive.
Tensor borrow(Device& device, DType dtype, Ints shape, const Resident::Address& address,
              std::shared_ptr<const void> owner);

}  // namespace graft
