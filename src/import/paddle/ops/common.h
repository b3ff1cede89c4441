// What the translators of Paddle's ops share.
#pragma once

#include <algorithm>

#include "import/onnx/ops/common.h"
#include "import/paddle/translators.h"

namespace graft::paddle {

using onnx::along;
using onnx::axes_between;
using onnx::Call;
using onnx::check_length;
using onnx::dims;
using onnx::flattened;
using onnx::image_axes;
using onnx::in_floats;
using onnx::joined;
using onnx::positions;
using onnx::size_value;
using onnx::unsupported;
using onnx::widened;

/// An attribute for one of ONNX's ops.
struct Setting : onnx::Attribute {
  Setting(std::string name, int64_t number);
  Setting(std::string name, double number);
  Setting(std::string name, Ints numbers);
  Setting(std::string name, std::string_view text);
  Setting(std::string name, std::vector<std::string> texts);
};

using Settings = std::initializer_list<Setting>;

/// The first `count` results of ONNX's op. A null input is one that is left out.
Values as_onnx(Call& c, std::string_view op, const Values& inputs, Settings settings, size_t count);
inline Value as_onnx(Call& c, std::string_view op, const Values& inputs, Settings settings = {}) {
  return as_onnx(c, op, inputs, settings, 1)[0];
}

template <size_t length>
struct Name {
  constexpr Name(const char (&text)[length]) { std::ranges::copy(text, letters); }  // NOLINT
  char letters[length]{};
};

/// Translates an op that means just what ONNX's does.
template <Name op>
Value like(Call& c) {
  return as_onnx(c, op.letters, c.inputs());
}

/// An operand that is a list of tensors.
Values list_at(Call& c, size_t input);
/// The integers in an operand, which is a tensor or a list of them. None if it is left out.
Shape sizes_at(Call& c, size_t input);
/// The same, but they give up on being symbolic. Some ops have them as an attribute instead.
Ints integers_at(Call& c, size_t input, std::string_view attribute = "");
int64_t integer_at(Call& c, size_t input, std::string_view attribute = "");
Value size_list(Graph& graph, const Shape& contents);
/// An operand that holds one number, in the type of `like`.
inline Value scalar_at(Call& c, size_t input, Value like) {
  return cast(c.scalar(input), like.dtype());
}
/// The attribute, unless it is absent or undefined.
DType result_type(Call& c, DType fallback, std::string_view attribute = "dtype");
/// The tensor that the attributes "values" and "shape" spell out.
Value listed_values(Call& c, DType dtype);
/// Stretches each to the shape that all of them broadcast to.
Values broadcast_together(Values all);

/// By the attribute "data_format": moves the channels of a tensor to axis 1, and back.
Value channels_first(Call& c, Value x);
Value channels_back(Call& c, Value y);

/// The translator's first operand has the channels on axis 1, and so has its result.
template <Value translate(Call&, Value)>
Value on_images(Call& c) {
  return channels_back(c, translate(c, channels_first(c, c[0])));
}

/// In training, zeros each element with this chance, and scales up the others.
Value dropped_out(Call& c, Value x, Value chance);

}  // namespace graft::paddle
