// The type-erased form of an op. Passes read its properties, and keep no lists of ops.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/symbols.h"
#include "ir/type.h"

namespace graft {

class Value;
struct Node;
struct Pointwise;
struct Reducer;

using Attr = std::variant<int64_t, double, DType, Ints, Shape, std::string, Tensor>;
using Attrs = std::vector<Attr>;

/// Where the element at some index comes from, if none of `conditions` is negative.
struct Source {
  /// In place of an operand: the element is the number `index[0]` itself.
  static constexpr int number = -1;

  int operand = 0;
  Index index;
  std::vector<Size> conditions;
};

struct OpTraits {
  enum class Kind {
    leaf,
    elementwise,  ///< Operands broadcast as in NumPy, from sizes that are literally 1.
    movement,     ///< Each element is an operand's, at an index that does not depend on data.
    gather,
    reduce,       ///< Keeps the reduced axes, with size 1.
    contraction,  ///< Matmul and convolution.
    serial,       ///< Works along one axis in order: scan, sort and scatter.
    composite,
    collective,  ///< Other ranks wait for it, so it is never merged, dropped or reordered.
  };

  std::string_view name;
  Kind kind = Kind::composite;
  /// The name of each attribute, and a value of its type.
  std::vector<std::pair<std::string_view, Attr>> attributes;

  /// Checks the operands, and gives the types of the results, in the plain layout.
  Types (*infer)(Symbols&, const Attrs&, std::span<const Type>) = nullptr;
  /// Composites: the same results from simpler ops.
  std::vector<Value> (*decompose)(const Attrs&, std::span<const Value>) = nullptr;
  /// From the operands, the results and the results' gradients, in one list: the operands'
  /// gradients, which may yet have to be summed over the axes that were stretched. A null one is 0.
  /// Where a composite has none, or gives an empty list, its decomposition is differentiated.
  std::vector<Value> (*gradient)(const Attrs&, std::span<const Value>) = nullptr;
  /// Primitives: fills the results. Tensors are plain, and the attributes hold no symbols.
  void (*evaluate)(const Attrs&, std::span<const Tensor>, std::span<const Tensor>) = nullptr;
  /// Movement: the sources of a result's element. They are disjoint, except that the last may have
  /// no conditions and so stand for "otherwise".
  std::vector<Source> (*locate)(const Node&, const Index&) = nullptr;
  /// One-to-one movement: where the operand's element at an index ends up.
  Index (*relocate)(const Node&, const Index&) = nullptr;
  const Pointwise* pointwise = nullptr;
  const Reducer* reducer = nullptr;
  /// Whether a kernel generator or a transform made it up for its own use. No plugin is asked about
  /// such an op. If it is a primitive, it prepares a weight, and is always folded.
  bool is_tailored = false;
  /// Whether it only tells differentiation something, and is decomposed before it is compiled.
  bool is_mark = false;
  /// The operands that it reads in whichever float type they are stored. They are too large to be
  /// converted, as a cache is.
  std::vector<size_t> stored_operands;
  /// Whether its result is its first operand with a few elements changed. Its kernel then spares
  /// itself the copy if both lie at one address.
  bool is_update = false;

  bool reads_as_stored(size_t operand) const {
    for (const size_t each : stored_operands)
      if (each == operand) return true;
    return false;
  }
};

/// Constructing one makes it known to `find_op`. Ops are compared by address.
struct Op : OpTraits {
  Op(OpTraits traits);  // NOLINT(google-explicit-constructor)
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
};

/// Sorted by name.
const std::vector<const Op*>& all_ops();
const Op* find_op(std::string_view name);

namespace detail {

struct AttrReader {
  const Attr* attr;
  template <class T>
  requires requires(Attr any) { any.emplace<T>(); }
  operator T() const {  // NOLINT(google-explicit-constructor)
    return std::get<T>(*attr);
  }
};

template <class T, class... Readers>
constexpr size_t field_count() {
  if constexpr (requires { T{Readers{}..., AttrReader{}}; }) {
    return field_count<T, Readers..., AttrReader>();
  } else {
    return sizeof...(Readers);
  }
}

}  // namespace detail

// The fields are filled in one flat list, which may run on from a base into its heir.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
/// An op's struct, with its fields filled from the attributes, in order.
template <class T>
T read_attrs(const Attrs& attrs) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return T{detail::AttrReader{&attrs.at(I)}...};
  }
  (std::make_index_sequence<detail::field_count<T>()>());
}
#pragma GCC diagnostic pop

/// The attributes, with every symbol replaced by its value.
Attrs bind_attrs(Attrs attrs, std::span<const int64_t> symbols);
/// The same, with a size for each symbol.
Shape respelled(Shape shape, const Shape& symbols);
Attrs respelled(Attrs attrs, const Shape& symbols);

}  // namespace graft
