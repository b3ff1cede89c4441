#include "ops/evaluate.h"

#include <algorithm>

#include "base/error.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

bool are_empty(std::span<const Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& t) { return t.count() == 0; });
}

}  // namespace

void evaluate(const Node& node, std::span<const int64_t> symbols, std::span<const Tensor> operands,
              std::span<const Tensor> results) {
  GRAFT_ASSERT(node.op->evaluate != nullptr);
  if (are_empty(results)) return;
  auto plain_twin = [&](const Type& type, const Tensor& stored) {
    return type.layout.is_plain() ? stored : Tensor(type.dtype, evaluate(type.shape, symbols));
  };

  std::vector<Tensor> plain_operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Type& type = node.operands[i].type();
    plain_operands.push_back(plain_twin(type, operands[i]));
    if (!type.layout.is_plain()) type.layout.unpack(operands[i], plain_operands[i]);
  }
  if (node.is(op::copy)) return node.type().layout.pack(plain_operands[0], results[0]);

  std::vector<Tensor> plain_results;
  for (size_t i = 0; i < results.size(); ++i)
    plain_results.push_back(plain_twin(node.types[i], results[i]));
  node.op->evaluate(bind_attrs(node.attrs, symbols), plain_operands, plain_results);
  for (size_t i = 0; i < results.size(); ++i)
    if (!node.types[i].layout.is_plain()) node.types[i].layout.pack(plain_results[i], results[i]);
}

std::vector<Tensor> evaluate_plain(const Node& node, std::span<const int64_t> symbols,
                                   std::span<const Tensor> operands) {
  GRAFT_ASSERT(node.op->evaluate != nullptr);
  if (node.is(op::copy)) return {operands[0]};
  std::vector<Tensor> results;
  for (const Type& type : node.types)
    results.emplace_back(type.dtype, evaluate(type.shape, symbols));
  if (!are_empty(results)) node.op->evaluate(bind_attrs(node.attrs, symbols), operands, results);
  return results;
}

}  // namespace graft
