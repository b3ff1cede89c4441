#include "import/akg/select/offers.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/akg/tiling.h"
#include "import/akg/translators.h"
#include "ops/check.h"

namespace graft::akg {
namespace {

constexpr Format nd = Format::nd, nz = Format::fractal_nz;

struct Site {
  const Kernel& kernel;
  const Step& step;

  const Desc& operand(size_t i) const { return kernel.tensors[step.operands[i]]; }
  Ints shape(size_t i) const { return logical_shape(operand(i)); }
  bool on_910b() const { return kernel.arch.find("910B") != std::string::npos; }

  bool is_aligned(size_t i) const {
    const Ints sizes = shape(i);
    return sizes.size() >= 2 && sizes.end()[-2] % 16 == 0 && sizes.back() % 16 == 0;
  }

  template <class T>
  std::vector<T> throughout(T value) const {
    return std::vector<T>(step.operands.size() + 1, value);
  }

  DTypes declared() const {
    DTypes dtypes;
    for (const TensorId id : step.operands) dtypes.push_back(kernel.tensors[id].dtype);
    dtypes.push_back(kernel.tensors[step.result].dtype);
    return dtypes;
  }

  DTypes with(DType from, DType to) const {
    DTypes dtypes = declared();
    std::ranges::replace(dtypes, from, to);
    return dtypes;
  }
};

std::vector<DTypes> fixed(const Site& op) { return {op.declared()}; }

std::vector<DTypes> widening(const Site& op) {
  return {op.declared(), op.with(DType::f16, DType::f32)};
}

std::vector<DTypes> either_width(const Site& op) {
  std::vector<DTypes> offers = widening(op);
  for (size_t i = 0; i < op.step.operands.size(); ++i)
    if (const Desc& desc = op.operand(i); desc.value && desc.dtype == DType::f32)
      for (const double number : elements<double>(*desc.value))
        if (std::abs(number) > 65504) return offers;
  offers.push_back(op.with(DType::f32, DType::f16));
  return offers;
}

std::vector<DTypes> product_dtypes(const Site& op) {
  if (!op.on_910b() || op.kernel.vendor_library) return either_width(op);
  DTypes offer = op.throughout(DType::f32);  // A bias has the type of the sums.
  offer[0] = offer[1] = DType::f16;
  return {offer};
}

std::vector<DTypes> batched_dtypes(const Site& op) {
  if (!op.on_910b() || !op.kernel.vendor_library)
    throw bad_input("it is offered only on a 910B, and with the vendor's library")
        .remedy("set target_info.arch, as to Ascend910B2, and enable_cce_lib");
  return {op.throughout(DType::f16)};
}

std::vector<Formats> dense(const Site& op) { return {op.throughout(nd)}; }

std::vector<Formats> all(const Site& op) {
  return {op.throughout(nd), op.throughout(nz), op.throughout(Format::nc1hwc0),
          op.throughout(Format::fractal_z)};
}

std::vector<Formats> if_aligned(const Site& op) {
  if (!op.is_aligned(0)) return dense(op);
  return {op.throughout(nd), op.throughout(nz)};
}

std::vector<Formats> broadcasting(const Site& op) {
  if (op.shape(0) == op.shape(1) || op.operand(0).value || op.operand(1).value) return all(op);
  auto format = [&](size_t i) {
    const Ints own = op.shape(i), other = op.shape(1 - i);
    const bool beside_vector = own.size() == 2 && other == Ints{own[1]} && own[1] % 16 == 0;
    return op.is_aligned(i) || beside_vector ? nz : nd;
  };
  if (format(0) == nd && format(1) == nd) return dense(op);
  return {op.throughout(nd), {format(0), format(1), nz}};
}

std::vector<Formats> product_formats(const Site& op) {
  if (op.kernel.vendor_library) return dense(op);
  if (op.step.operands.size() == 2) return {op.throughout(nz)};
  const Ints bias = op.shape(2);
  if (bias.size() != 1 || (bias[0] != 1 && bias[0] % 16 != 0)) return dense(op);
  return {{nz, nz, nd, nz}};
}

std::vector<Formats> reduction_formats(const Site& op) {
  const auto& attributes = op.step.attributes;
  const auto axis = attributes.find("axis"), skip = attributes.find("skip_mode");
  const Ints axes = axis == attributes.end() ? Ints() : read_integers(axis->second);
  if (axes.empty() && (skip == attributes.end() || !skip->second.boolean())) return dense(op);
  // The axes are those of the stored shape, whose leading ones are the logical shape's.
  const auto rank = static_cast<int>(op.operand(0).shape.size());
  for (const int64_t each : normal_axes(axes, rank))
    if (each >= std::ssize(op.shape(0)) - 2) return dense(op);
  return if_aligned(op);
}

struct Row {
  std::vector<std::string_view> ops;
  std::vector<DTypes> (*dtypes)(const Site&);
  std::vector<Formats> (*formats)(const Site&);
};

const Row& row_of(const Step& step) {
  // clang-format off
  static const Row table[] = {
      {{"Abs", "Neg", "Sqrt", "Rsqrt", "Log", "Exp", "Sign", "ReLU", "Tanh", "Round", "FastGeLU",
        "Assign", "Pow"},                                                   either_width,   all},
      {{"Reciprocal"},                                                      either_width,   if_aligned},
      {{"Cast"},                                                            fixed,          all},
      {{"Add", "Sub", "Mul", "Div", "RealDiv", "Mod", "Maximum", "Minimum"}, either_width,  broadcasting},
      {{"MatMul"},                                                          product_dtypes, product_formats},
      {{"BatchMatMul"},                                                     batched_dtypes, dense},
      {{"ReduceSum", "ReduceMax", "ReduceMin"},                             widening,       reduction_formats},
      {{"Reshape", "ExpandDims", "Squeeze", "BroadcastTo", "Tile", "PagedAttention",
        "PagedAttentionMask", "ReshapeAndCache"},                           either_width,   dense},
  };
  // clang-format on
  for (const Row& row : table)
    if (std::ranges::count(row.ops, step.translator->op) > 0) return row;
  throw bad_input("the selector offers no layouts for this op")
      .remedy("run the kernel as it is declared, or leave the op out of it");
}

}  // namespace

std::vector<DTypes> offered_dtypes(const Kernel& kernel, const Step& step) {
  return row_of(step).dtypes({kernel, step});
}

std::vector<Formats> offered_formats(const Kernel& kernel, const Step& step) {
  return row_of(step).formats({kernel, step});
}

}  // namespace graft::akg
