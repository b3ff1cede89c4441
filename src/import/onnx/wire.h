// Walks the fields of a protobuf message. protozero only asserts that a field has the wire type
// that is asked for, and a damaged file must get an error instead.
#pragma once

#include <bit>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace graft::onnx {

/// Throws a `protozero::exception` for what is malformed.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, whether or not this one was read.
  bool next() {
    start_ = reader_.data().data();
    if (!reader_.next()) return false;
    number_ = reader_.tag();
    type_ = reader_.wire_type();
    if (type_ == Wire::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      bytes_ = {view.data(), view.size()};
    } else if (type_ == Wire::varint) {
      integer_ = reader_.get_int64();
    } else {
      const char* start = reader_.data().data();
      reader_.skip();
      bytes_ = {start, reader_.data().data()};
    }
    return true;
  }

  uint32_t number() const { return number_; }
  /// The whole field, to be copied into another message.
  std::string_view wire() const { return {start_, reader_.data().data()}; }

  int64_t integer() const {
    expect(type_ == Wire::varint);
    return integer_;
  }

  /// A string, or a nested message.
  std::string_view bytes() const {
    expect(type_ == Wire::length_delimited);
    return bytes_;
  }

  /// The bytes of one fixed-width number, or of a packed run of them.
  std::string_view fixed(size_t width) const {
    static_assert(std::endian::native == std::endian::little,
                  "weights are used as they are stored");
    expect(type_ == Wire::length_delimited ? bytes_.size() % width == 0
                                           : type_ != Wire::varint && bytes_.size() == width);
    return bytes_;
  }

  /// One integer, or a packed run of them.
  void append_to(Ints& integers) const {
    if (type_ == Wire::varint) return integers.push_back(integer_);
    const std::string_view run = bytes();
    const char* end = run.data() + run.size();
    for (const char* at = run.data(); at != end;)
      integers.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
  }

  /// One float, or a packed run of them.
  void append_to(std::vector<double>& reals, DType dtype = DType::f32) const {
    const std::string_view run = fixed(element_bytes(dtype));
    const size_t before = reals.size();
    reals.resize(before + run.size() / element_bytes(dtype));
    read_elements(dtype, run.data(), std::span(reals).subspan(before));
  }

 private:
  using Wire = protozero::pbf_wire_type;

  static void expect(bool well_formed) {
    if (!well_formed) throw protozero::unknown_pbf_wire_type_exception();
  }

  protozero::pbf_reader reader_;
  const char* start_ = nullptr;
  uint32_t number_ = 0;
  Wire type_ = Wire::unknown;
  int64_t integer_ = 0;
  std::string_view bytes_;
};

}  // namespace graft::onnx
