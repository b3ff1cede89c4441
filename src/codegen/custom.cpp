#include "codegen/custom.h"

#include "codegen/scalars.h"

namespace graft {
namespace {

/// One element as it is stored. Kernels get no buffer for such a constant.
std::string stored_literal(const Tensor& tensor) {
  return sformat("gk_first_lane({})", to_stored(tensor.dtype(), literal(tensor)));
}

}  // namespace

Size rows_of(const Node& node) {
  const Shape& shape = node.type().shape;
  return shape.empty() ? 1 : product(std::span(shape).first(shape.size() - 1));
}

Holes custom_holes(const Region& region, Expressions& out, KernelText text) {
  const Node& node = *region.anchor;
  const auto call = node.as<CustomCall>();
  const std::shared_ptr<const Custom> op = call.definition();
  // A user's name may be one of ours, so ours are all read before any is hidden.
  std::vector<std::string> ours, theirs;
  const auto declare = [&](const std::string& type, const std::string& name, std::string value) {
    ours.push_back(sformat("{} gk_{}_ = {};", type, name, value));
    theirs.push_back(sformat("{0} {1} = gk_{1}_;", type, name));
  };
  const auto declare_tensor = [&](Value x, const std::string& name, bool is_operand) {
    const std::string element = (is_operand ? "const " : "") + stored_type(x.dtype());
    if (is_literal(x)) {
      ours.push_back(
          sformat("{} gk_{}_[1] = {{{}}};", element, name, stored_literal(*constant_of(x))));
      theirs.push_back(sformat("{0}* const {1} = gk_{1}_;", element, name));
    } else {
      declare(sformat("GK_GLOBAL {}* const", element), name,
              is_operand ? out.pointer(out.address(x, Index(x.rank(), 0))) : out.buffer(x));
    }
    declare("const i64", name + "_count", out.invariant(x.type().count()));
  };
  const std::string before = out.fragment([&] {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      declare_tensor(node.operands[i], op->operands[i], true);
      int axis = 0;
      for (const Size& size : op->examples[i].folded(node.operands[i].shape()))
        declare("const i64", sformat("{}_{}", op->operands[i], axis++), out.invariant(size));
    }
  });
  for (const Value y : node.results()) declare_tensor(y, op->results[y.index()], false);
  const std::vector<double> numbers = call.numbers();
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Tensor number =
        tensor_of(op->settings[i].is_whole ? DType::i64 : DType::f32, {}, {numbers[i]});
    declare("const " + stored_type(number.dtype()), op->settings[i].name, stored_literal(number));
  }
  return {{"rows", out.invariant(rows_of(node))},
          {"columns", out.invariant(node.type().rank() == 0 ? 1 : node.type().dim(-1))},
          {"ours", before + join(ours, "\n")},
          {"names", join(theirs, "\n")},
          {"body", op->texts.*text}};
}

}  // namespace graft
