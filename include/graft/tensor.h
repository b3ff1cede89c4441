// Dense arrays, in the memory of the host or of a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graft/error.h"

namespace graft {

/// Element types. The numbers are those of `graft_dtype` in plugin.h.
enum class DType : int32_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };

/// The short name: "f32", "i64", "bool".
GRAFT_API std::string_view name(DType dtype);
/// The size of one element.
GRAFT_API int bits(DType dtype);

/// The elements of a tensor that lies on a device. A `Session` makes these.
class GRAFT_API Resident {
 public:
  /// In DLPack's terms.
  struct Address {
    int32_t device_type, device_id;
    void* data;
  };

  virtual ~Resident() = default;
  /// As the `device` option names it.
  virtual std::string device() const = 0;
  // These two wait until the elements are written.
  virtual void download(void* to, size_t bytes) const = 0;
  virtual Address address() const = 0;
};

/// A row-major array. Copies share their elements.
class GRAFT_API Tensor {
 public:
  Tensor() = default;
  /// Allocates elements, and leaves them uninitialised.
  Tensor(DType dtype, std::vector<int64_t> shape);
  /// Borrows `data`. It must outlive every copy, which `owner` can see to.
  Tensor(DType dtype, std::vector<int64_t> shape, const void* data,
         std::shared_ptr<const void> owner = {});
  Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<const Resident> elements);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t count() const { return count_; }
  size_t bytes() const;
  /// Null on a device.
  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// Null on the host.
  const Resident* resident() const { return resident_; }
  /// Downloads the elements, if they are on a device.
  Tensor to_host() const;

 private:
  DType dtype_ = DType::f32;
  std::vector<int64_t> shape_;
  int64_t count_ = 0;
  void* data_ = nullptr;
  const Resident* resident_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace graft
