// Element types, the encodings of a TensorProto, and external data.
#include "import/onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "import/lfs.h"

namespace graft::onnx {
namespace {

namespace fs = std::filesystem;

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

/// In the order of TensorProto.DataType.
// clang-format off
constexpr ElementType element_types[] = {
    {"undefined"},          {"float", DType::f32},    {"uint8", DType::u8},   {"int8", DType::i8},
    {"uint16", DType::u16}, {"int16", DType::i16},    {"int32", DType::i32},  {"int64", DType::i64},
    {"string"},             {"bool", DType::boolean}, {"float16", DType::f16},
    {"double", DType::f64}, {"uint32", DType::u32},   {"uint64", DType::u64},
    {"complex64"},          {"complex128"},           {"bfloat16", DType::bf16},
    {"float8e4m3fn"},       {"float8e4m3fnuz"},       {"float8e5m2"},         {"float8e5m2fnuz"},
    {"uint4"},              {"int4"},                 {"float4e2m1"},         {"float8e8m0"},
    {"uint2"},              {"int2"},                 {"float6e2m3"},         {"float6e3m2"},
};
// clang-format on

void check_size(DType dtype, const Ints& shape, size_t bytes) {
  const size_t needed = static_cast<size_t>(count_of(shape)) * element_bytes(dtype);
  if (bytes != needed)
    throw bad_input("it has {} bytes of data, but {}{} takes {}", bytes, dtype, shape, needed)
        .remedy("download or export the model again");
}

/// A small tensor is read at every translation, and a copy keeps that off the mapped pages.
Tensor borrow(DType dtype, const Ints& shape, std::string_view bytes,
              const std::shared_ptr<const FileBytes>& file) {
  check_size(dtype, shape, bytes.size());
  const Tensor tensor(dtype, shape, bytes.data(), file);
  return tensor.count() > small_count ? tensor : cloned(tensor);
}

Tensor join_runs(DType dtype, const Ints& shape, const std::vector<std::string_view>& runs) {
  size_t bytes = 0;
  for (const std::string_view run : runs) bytes += run.size();
  check_size(dtype, shape, bytes);
  Tensor tensor(dtype, shape);
  char* to = static_cast<char*>(tensor.data());
  for (const std::string_view run : runs) to = std::ranges::copy(run, to).out;
  return tensor;
}

Tensor from_integers(DType dtype, const Ints& shape, const Ints& integers) {
  check_size(dtype, shape, integers.size() * element_bytes(dtype));
  if (!is_half(dtype)) return tensor_of_integers(dtype, shape, integers);
  return carve(tensor_of_integers(DType::u16, shape, integers), 0, dtype, shape);
}

size_t parse_bytes(std::string_view key, const std::string& text, size_t absent) {
  if (text.empty()) return absent;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw bad_input("the {} of its external data, '{}', is not a number of bytes", key, text);
  return number;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// A model must not be able to read the user's other files as its weights.
fs::path locate(const std::string& model, const std::string& location) {
  const auto refusal = [&](std::string_view why) {
    return bad_input("its external data '{}' {}", location, why)
        .remedy("keep the data in a file in the model's folder, named by a relative path");
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos) throw refusal("is no path");
  if (relative.is_absolute()) throw refusal("has an absolute path");
  if (*relative.begin() == "..") throw refusal("lies outside the model's folder");

  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  // In the Hugging Face cache, the model and its data are both links into one folder of blobs.
  const fs::path blobs = fs::canonical(model, error).parent_path();
  fs::path path = fs::canonical(folder / relative, error);
  if (error)
    throw bad_input("cannot open its external data '{}': {}", (folder / relative).string(),
                    error.message())
        .remedy("download or copy that file too, and keep it beside the model");
  if (folder.empty() || !(is_inside(path, folder) || (!blobs.empty() && is_inside(path, blobs))))
    throw refusal("is a link to a file outside the model's folder");
  if (!fs::is_regular_file(path, error)) throw refusal("is not a file");
  return path;
}

}  // namespace

DType dtype_of(int64_t element_type) {
  const bool known = element_type >= 0 && element_type < std::ssize(element_types);
  if (known && element_types[element_type].dtype) return *element_types[element_type].dtype;
  throw bad_input(
      "the element type {} is not supported",
      known ? std::string(element_types[element_type].name) : sformat("number {}", element_type))
      .remedy(
          "use a version of the model with booleans, integers of 8 bits or more, and floats "
          "of 16 or more");
}

std::optional<Tensor> as_tensor(const Attribute& attribute) {
  using Kind = Attribute::Kind;
  if (attribute.tensor) return attribute.tensor->tensor;
  const Kind kind = attribute.kind;
  const Ints& integers = attribute.integers;
  const std::vector<double>& reals = attribute.reals;
  if (kind == Kind::integer) return tensor_of_integers(DType::i64, {}, {integers.back()});
  if (kind == Kind::integers)
    return tensor_of_integers(DType::i64, {std::ssize(integers)}, integers);
  const DType real = attribute.is_any_number ? DType::f64 : DType::f32;
  if (kind == Kind::real) return tensor_of(real, {}, {reals.back()});
  if (kind == Kind::reals) return tensor_of(real, {std::ssize(reals)}, reals);
  return std::nullopt;
}

Weights::Weights(std::shared_ptr<const FileBytes> model, std::optional<std::string> path)
    : model_(std::move(model)), path_(std::move(path)) {}

Tensor Weights::read(const StoredTensor& stored) {
  const DType dtype = dtype_of(stored.element_type);
  if (stored.external) return read_external(stored, dtype);
  if (stored.raw) return borrow(dtype, stored.shape, *stored.raw, model_);
  if (dtype != DType::f32 && dtype != DType::f64)
    return from_integers(dtype, stored.shape, stored.integers);
  const std::vector<std::string_view>& runs = dtype == DType::f32 ? stored.floats : stored.doubles;
  return runs.size() == 1 ? borrow(dtype, stored.shape, runs[0], model_)
                          : join_runs(dtype, stored.shape, runs);
}

Tensor Weights::read_external(const StoredTensor& stored, DType dtype) {
  const std::string& location = stored.external->location;
  if (!path_)
    throw bad_input("its data is in the external file '{}', but the model was given as bytes",
                    location)
        .remedy("give the model's path, so that the file can be found beside it");
  std::shared_ptr<const FileBytes>& file = external_[location];
  if (!file) file = FileBytes::open(locate(*path_, location));

  const size_t needed = static_cast<size_t>(count_of(stored.shape)) * element_bytes(dtype);
  const size_t offset = parse_bytes("offset", stored.external->offset, 0);
  const size_t length = parse_bytes("length", stored.external->length, needed);
  const std::string_view bytes = file->bytes();
  if (bytes.starts_with(lfs_signature))
    throw bad_input("its external data '{}' is a Git LFS pointer", location)
        .remedy(std::string(lfs_remedy));
  if (offset > bytes.size() || length > bytes.size() - offset)
    throw bad_input("its external data '{}' is truncated: it has {} bytes, not {} from offset {}",
                    location, bytes.size(), length, offset)
        .remedy("download that file again");
  return borrow(dtype, stored.shape, bytes.substr(offset, length), file);
}

void Weights::drop_pages() const {
  graft::drop_pages(model_->bytes().data(), model_->bytes().size());
  for (const auto& [location, file] : external_)
    graft::drop_pages(file->bytes().data(), file->bytes().size());
}

void Weights::check_unchanged() const {
  model_->check_unchanged();
  for (const auto& [location, file] : external_) file->check_unchanged();
}

}  // namespace graft::onnx
