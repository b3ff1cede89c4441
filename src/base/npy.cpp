#include "base/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/machine_memory.h"
#include "base/tensor.h"

namespace graft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view complex_code = "c8";
constexpr size_t header_limit = 1 << 20;

/// A type as NumPy spells it, less the byte order. Arrays of ml_dtypes' bfloat16 are saved as "V2".
std::string type_code(DType dtype) {
  if (dtype == DType::bf16) return "V2";
  return sformat("{}{}", name(dtype).front(), element_bytes(dtype));
}

Error unsupported(std::string_view what) {
  return bad_input("the array holds {}", what)
      .remedy("save booleans, integers or floats, as in `array.astype(numpy.float32)`");
}

DType dtype_of(std::string_view descr) {
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (const DType dtype : all_dtypes())
    if (type_code(dtype) == code) return dtype;
  if (code == complex_code) return DType::f32;
  if (code.starts_with('O')) throw unsupported("pickled Python objects");
  throw unsupported(sformat("elements of NumPy's type '{}'", descr));
}

struct Header {
  DType dtype;
  bool complex, big_endian, fortran_order;
  Ints shape;
};

/// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Ints> shape;
    sequence("{", "}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) throw unsupported("records with named fields");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape.emplace();
        sequence("(", ")", [&] { shape->push_back(integer()); });
      } else {
        throw malformed("'descr', 'fortran_order' or 'shape'");
      }
    });
    if (!descr || !fortran_order || !shape) throw malformed("'descr', 'fortran_order' and 'shape'");
    const bool complex = descr->ends_with(complex_code);
    if (complex) shape->push_back(2);
    return {dtype_of(*descr), complex, descr->starts_with('>'), *fortran_order, *shape};
  }

 private:
  static Error malformed(std::string_view expected) {
    return bad_input("the header is damaged: expected {}", expected)
        .remedy("save the array again with numpy.save");
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) throw malformed(sformat("`{}`", token));
  }

  void sequence(std::string_view open, std::string_view close, const std::function<void()>& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view quoted() {
    const size_t end = take("'") ? rest_.find('\'') : take("\"") ? rest_.find('"') : rest_.npos;
    if (end == rest_.npos) throw malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  int64_t integer() {
    skip_blanks();
    int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) throw malformed("a size below 2^63");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2's suffix.
    return number;
  }

  std::string_view rest_;
};

void swap_bytes(const Tensor& tensor) {
  const size_t width = element_bytes(tensor.dtype());
  char* const bytes = static_cast<char*>(tensor.data());
  for (size_t at = 0; at < tensor.bytes(); at += width)
    std::reverse(bytes + at, bytes + at + width);
}

Tensor from_column_major(const Tensor& stored, bool complex) {
  const Ints& shape = stored.shape();
  // The two parts of a complex number stay side by side.
  auto reversed = [&](Ints axes) {
    std::reverse(axes.begin(), axes.end() - (complex ? 1 : 0));
    return axes;
  };
  const Ints strides = reversed(strides_of(reversed(shape)));
  Tensor tensor(stored.dtype(), shape);
  copy_strided({tensor, strides_of(shape)}, {stored, strides}, shape);
  return tensor;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Array read_npy(uint64_t size, const std::function<void(void*, size_t)>& read) {
  auto next = [&](size_t count) {
    if (count > size)
      throw bad_input("the file is truncated in its header").remedy("save the array again");
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    size -= count;
    return bytes;
  };

  if (size < magic.size() || !is_npy(next(magic.size())))
    throw bad_input("this is not a NumPy array").remedy("save it with numpy.save or numpy.savez");
  const int version = static_cast<unsigned char>(next(2).front());
  if (version < 1 || version > 3)
    throw bad_input("the .npy format has versions 1 to 3, and this says {}", version);
  uint32_t length = 0;
  const size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, next(length_bytes).data(), length_bytes);
  if (length > header_limit) throw bad_input("the header is damaged: it claims {} bytes", length);
  const Header header = HeaderParser(next(length)).parse();

  const uint64_t needed = count_of(header.shape) * element_bytes(header.dtype);
  if (size != needed)
    throw bad_input("the file is {}: {}{} takes {} bytes, and there are {}",
                    size < needed ? "truncated" : "too long", header.dtype, header.shape, needed,
                    size)
        .remedy("save the array again, alone in its file");
  const Tensor tensor = allocate_if_it_fits(header.dtype, header.shape);
  read(tensor.data(), tensor.bytes());
  if (header.big_endian) swap_bytes(tensor);
  return {header.fortran_order ? from_column_major(tensor, header.complex) : tensor,
          header.complex};
}

Array read_npy(std::string_view bytes) {
  return read_npy(bytes.size(), [&](void* to, size_t count) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(to), count));
  });
}

std::string npy_bytes(const Array& array) {
  const Tensor& tensor = array.tensor;
  if (tensor.dtype() == DType::bf16)
    return npy_bytes({tensor_of(DType::f32, tensor.shape(), elements<double>(tensor))});

  const Ints shape(tensor.shape().begin(), tensor.shape().end() - (array.complex ? 1 : 0));
  const std::string code = array.complex ? std::string(complex_code) : type_code(tensor.dtype());
  std::string header = sformat("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                               code, join(shape), shape.size() == 1 ? "," : "");
  const size_t unpadded = magic.size() + 4 + header.size() + 1;
  header.append((alignment - unpadded % alignment) % alignment, ' ') += '\n';

  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes += bytes_of(tensor);
  return bytes;
}

}  // namespace graft
