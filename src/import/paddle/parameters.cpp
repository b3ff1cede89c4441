#include "import/paddle/parameters.h"

#include <algorithm>
#include <cstring>
#include <protozero/exception.hpp>

#include "base/error.h"
#include "import/onnx/tensors.h"
#include "import/paddle/pdmodel.h"

namespace graft::paddle {
namespace {

constexpr const char* remedy = "use the two files that one call of paddle.jit.save wrote";

class Records {
 public:
  explicit Records(std::string_view file) : rest_(file) {}

  bool has_more() const { return !rest_.empty(); }

  /// A version, the lengths of any sequences, another version, the type, and the elements.
  onnx::StoredTensor next() {
    const auto version = number<uint32_t>();
    if (version != 0) throw damaged();
    for (auto levels = number<uint64_t>(); levels > 0; --levels) take(number<uint64_t>());
    if (number<uint32_t>() != 0) throw damaged();
    const TensorDesc type = description(take(number<uint32_t>()));
    const int64_t element_type = onnx_type(type.type);
    const auto count = static_cast<size_t>(count_of(type.shape));
    const size_t width = element_bytes(onnx::dtype_of(element_type));
    return {"", type.shape, element_type, take(std::min(count, SIZE_MAX / width) * width)};
  }

 private:
  static Error damaged() {
    return bad_input("its record is damaged, or the file is of another kind").remedy(remedy);
  }

  static TensorDesc description(std::string_view message) try {
    return decode_tensor_desc(message);
  } catch (const protozero::exception&) {
    throw damaged();
  }

  std::string_view take(size_t count) {
    if (count > rest_.size())
      throw bad_input("the file ends before it does: it is truncated, or is another model's")
          .remedy(remedy);
    const std::string_view part = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return part;
  }

  template <class T>
  T number() {
    T value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view rest_;
};

std::string type_of(const onnx::StoredTensor& tensor) {
  return sformat("{}{}", onnx::dtype_of(tensor.element_type), tensor.shape);
}

}  // namespace

void find_elements(std::string_view file, std::vector<onnx::StoredTensor>& parameters) {
  std::ranges::sort(parameters, {}, &onnx::StoredTensor::name);
  Records records(file);
  for (onnx::StoredTensor& parameter : parameters) try {
      const onnx::StoredTensor record = records.next();
      const auto fits = [](int64_t declared, int64_t size) {
        return declared < 0 || declared == size;
      };
      if (record.element_type != parameter.element_type ||
          !std::ranges::equal(parameter.shape, record.shape, fits))
        throw bad_input("the program declares {}, but the file has {}: it is another model's",
                        type_of(parameter), type_of(record))
            .remedy(remedy);
      parameter.shape = record.shape;
      parameter.raw = record.raw;
    } catch (const Error& error) {
      throw error.at(sformat("parameter '{}'", parameter.name));
    }
  if (records.has_more())
    throw bad_input("it has more than the program's {} parameters: it is another model's",
                    parameters.size())
        .remedy(remedy);
}

}  // namespace graft::paddle
