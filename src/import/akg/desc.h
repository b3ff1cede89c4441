// How an `.info` file describes a tensor.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "base/tensor.h"

namespace graft::akg {

/// All but the first cut the tensor into tiles: see tiling.h.
enum class Format { nd, fractal_nz, nc1hwc0, fractal_z };

std::string_view spelling(Format format);
std::string_view spelling(DType dtype);
Format read_format(const JsonValue& json);
DType read_dtype(const JsonValue& json);
/// A list, or one number that stands for a list of one.
Ints read_integers(const JsonValue& json);

struct Desc {
  std::string name;
  DType dtype = DType::f32;
  bool complex = false;  ///< Then `dtype` is that of each part.
  Ints shape;            ///< As stored. A scalar is [1].
  bool no_axes = false;  ///< The file writes a scalar's shape as [].
  Format format = Format::nd;
  /// What a tiled tensor was before. Without it, padding cannot be told from elements.
  std::optional<Ints> ori_shape;
  std::string ori_format;
  /// A constant's elements, or the one that fills it, as f64 or i64: its type may yet change.
  std::optional<Tensor> value;

  bool is_tiled() const { return format != Format::nd; }
  std::string_view type_name() const { return complex ? "complex64" : spelling(dtype); }
  /// "float16[2,2,16,16] in FRACTAL_NZ".
  std::string str() const;
};

/// Only an op's input may be a constant.
Desc read_desc(const JsonValue& json, bool may_be_constant);
/// Adds what another mention of the tensor says. Refuses one that contradicts it.
void merge(Desc& known, const Desc& mention);

}  // namespace graft::akg
