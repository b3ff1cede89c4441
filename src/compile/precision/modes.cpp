#include "compile/precision/modes.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

using enum Width;
using Names = std::set<std::string_view>;

// clang-format off
const Mode modes[] = {
    //                                                  allowed                following          denied
    {{"keep", "origin", "must_keep_origin_dtype"},
                                           DType::f16,  {wide},                {wide},            {wide}},
    {{"mixed_fp16", "mixed_float16", "allow_mix_precision", "allow_mix_precision_fp16"},
                                           DType::f16,  {narrow, wide},        {following, wide}, {wide},         true},
    {{"mixed_bf16", "mixed_bfloat16", "allow_mix_precision_bf16"},
                                           DType::bf16, {narrow, wide},        {following, wide}, {wide},         true},
    {{"fp16", "force_fp16"},               DType::f16,  {narrow, wide},        {narrow, wide},    {narrow, wide}, false, true},
    {{"bf16"},                             DType::bf16, {narrow, wide},        {narrow, wide},    {narrow, wide}, false, true},
    {{"fp32"},                             DType::f16,  {wide},                {wide},            {wide},         false, true},
    {{"allow_fp32_to_fp16"},               DType::f16,  {narrow, wide},        {wide, narrow},    {wide, narrow}},
    {{"allow_fp32_to_bf16"},               DType::bf16, {wide, narrow},        {wide, narrow},    {wide, narrow}},
    {{"cube_fp16in_fp32out", "force_fp32"}, DType::f16, {mixed, wide, narrow}, {wide},            {wide}},
};

const Names products     = {"matmul", "conv", "conv_transpose", "attention", "recurrent",
                            "conv_weight_gradient", "attention_gradient"};
const Names sums         = {"reduce_sum", "reduce_product", "scan", "mean", "average_pool"};
const Names norms        = {"softmax", "log_softmax", "layer_norm", "rms_norm", "batch_norm"};
/// Their results leave the range of a half, or need more digits of their operands than it has.
const Names delicate     = {"exp", "log", "pow", "sqrt", "div", "rem", "sin", "cos", "atan2", "scatter",
                            "suppress"};
/// As are all primitives that are not named here.
const Names tame         = {"relu", "clamp", "gelu", "silu", "sigmoid", "max_pool"};
// clang-format on

}  // namespace

const Mode& mode_named(std::string_view name) {
  const auto* found =
      std::ranges::find_if(modes, [&](const Mode& m) { return std::ranges::count(m.names, name); });
  GRAFT_ASSERT(found != std::end(modes));
  return *found;
}

std::optional<List> usual_list(const Node& node) {
  if (is_product(node)) return List::allow;
  if (accumulates(node) || delicate.contains(node.op->name) || is_square(node)) return List::deny;
  if (node.is(Op::Kind::composite) && !tame.contains(node.op->name)) return std::nullopt;
  return List::follow;
}

bool is_product(const Node& node) { return products.contains(node.op->name); }
bool is_sum(const Node& node) { return sums.contains(node.op->name); }
bool is_square(const Node& node) {
  return node.is(op::mul) && node.operands[0] == node.operands[1];
}
bool accumulates(const Node& node) { return is_sum(node) || norms.contains(node.op->name); }

}  // namespace graft
