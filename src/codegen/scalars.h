// How elements are spelled in kernel source: their types, literals, conversions and arithmetic.
// A "vector" has one lane in kernels for work-groups.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace graft {

/// The part of the prelude that every execution model shares.
extern const std::string_view element_primitives;

/// The C type of an element in memory, and in a register.
std::string stored_type(DType dtype);
std::string register_type(DType dtype);
inline std::string vector_type(DType dtype) { return "v" + register_type(dtype); }
/// Converts a vector between the two.
std::string from_stored(DType dtype, const std::string& vector);
std::string to_stored(DType dtype, const std::string& vector);

/// A vector that holds the tensor's one element in every lane.
std::string literal(const Tensor& tensor);
std::string converted(const std::string& vector, DType from, DType to);
/// An f32 cast to an integer of under 32 bits, but held in lanes of i32.
std::string truncated(const std::string& vector, DType to);
std::string reinterpreted(const std::string& vector, DType from, DType to);
/// An elementwise primitive on named vectors. `dtype` is that of the last one.
std::string applied(const Op& op, DType dtype, std::vector<std::string> operands);

}  // namespace graft
