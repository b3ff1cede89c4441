// Dense arrays in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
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

/// A row-major array. Copies share their elements.
class GRAFT_API Tensor {
 public:
  Tensor() = default;
  /// Allocates elements, and leaves them uninitialised.
  Tensor(DType dtype, std::vector<int64_t> shape);
  /// Borrows `data`. It must outlive every copy, which `owner` can see to.
  Tensor(DType dtype, std::vector<int64_t> shape, const void* data,
         std::shared_ptr<const void> owner = {});

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t count() const { return count_; }
  size_t bytes() const;
  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  DType dtype_ = DType::f32;
  std::vector<int64_t> shape_;
  int64_t count_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace graft
