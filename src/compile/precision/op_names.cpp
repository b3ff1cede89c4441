#include "compile/precision/op_names.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/format.h"
#include "compile/precision/modes.h"
#include "import/akg/translators.h"
#include "import/onnx/translators.h"
#include "ops/attention.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

bool has_one_matrix(const Node& node) {
  return node.is(MatMul::op) && node.operands[1].rank() == 2;
}

bool has_batches(const Node& node) {
  return (node.is(MatMul::op) && node.type().rank() > 2) || node.is(Attention::op);
}

bool adds_bias(const Node& node) {
  if (!node.is(op::add)) return false;
  auto is_vector = [](Value x) { return std::ranges::count(x.shape(), 1) + 1 >= x.rank(); };
  const Value a = node.operands[0], b = node.operands[1];
  return (is_product(a.node()) && is_vector(b)) || (is_product(b.node()) && is_vector(a));
}

bool pools(const Node& node) { return node.op->name.ends_with("_pool"); }

struct Synonyms {
  std::string_view meaning;
  std::vector<std::string_view> names;
  /// If there is one, the names stand for the nodes that meet it, whatever they were made for.
  bool (*condition)(const Node&) = nullptr;
};

// Ascend also has most names with "D" or "V2" at the end, which need no row.
// clang-format off
const Synonyms synonyms[] = {
    {"matmul",         {"MatMulV2", "MatMulV3", "FullyConnection"}, has_one_matrix},
    {"matmul",         {"BatchMatMul"}, has_batches},
    {"add",            {"BiasAdd"}, adds_bias},
    {"conv",           {"Conv2D", "Conv3D", "DepthwiseConv2D"}},
    {"conv_transpose", {"Conv2DTranspose", "Conv3DTranspose", "Conv2DBackpropInput", "Deconvolution"}},
    {"attention",      {"FlashAttentionScore", "PromptFlashAttention", "IncreFlashAttention"}},
    {"recurrent",      {"DynamicRNN", "DynamicGRU"}},
    {"layer_norm",     {"LayerNormalization"}},
    {"rms_norm",       {"RMSNormalization"}},
    {"batch_norm",     {"BatchNormalization", "BNInfer", "BNInference", "FusedBatchNorm"}},
    {"average_pool",   {"AvgPool", "AvgPool3D"}},
    {"max_pool",       {"MaxPool3D"}},
    {"mean",           {"ReduceMean"}},
    {"reduce_product", {"ReduceProd"}},
    {"max_pool",       {"Pooling"}, pools},
    {"add",            {"TensorAdd", "Adds"}},
    {"mul",            {"Muls"}},
    {"Sum",            {"AddN"}},
    {"div",            {"RealDiv"}},
    {"pow",            {"Square", "Power"}},
    {"sqrt",           {"Rsqrt"}},
    {"maximum",        {"Max"}},
    {"minimum",        {"Min"}},
    {"select",         {"Where"}},
    {"clamp",          {"Clip", "ClipByValue", "Relu6"}},
    {"silu",           {"Swish"}},
    {"slice",          {"StridedSlice"}},
    {"broadcast",      {"Expand", "BroadcastTo"}},
    {"Split",          {"SplitV", "Unpack"}},
    {"concat",         {"Pack"}},
    {"Pad",            {"MirrorPad"}},
    {"ArgMax",         {"ArgMaxWithValue"}},
    {"ArgMin",         {"ArgMinWithValue"}},
    {"GridSample",     {"GridSampler2D", "GridSampler3D"}},
    {"LpNormalization",       {"L2Normalize"}},
    {"MeanVarianceNormalization", {"MVN"}},
    {"NegativeLogLikelihoodLoss", {"NLLLoss"}},
    {"SoftmaxCrossEntropyLoss",   {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"}},
    {"QuantizeLinear",        {"AscendQuant"}},
    {"DequantizeLinear",      {"AscendDequant", "AscendAntiQuant"}},
    {"Resize",         {"ResizeBilinear", "ResizeNearestNeighbor"}},
    {"InstanceNormalization", {"InstanceNorm"}},
    {"GroupNormalization",    {"GroupNorm"}},
};

/// Ascend's ops that no model here has as one node. Lists that were written for it name them.
const std::string_view absent[] = {
    "AdaptiveAvgPool2d", "AdaptiveMaxPool2d", "AddLayerNorm", "AddRmsNorm", "Addcdiv", "Addcmul",
    "ApplyAdam", "ApplyAdamW", "ApplyGradientDescent", "ApplyMomentum", "AssignAdd", "AssignSub",
    "Axpy", "BatchToSpace", "BatchToSpaceND", "BinaryCrossEntropy", "BNTrainingReduce",
    "BNTrainingUpdate", "ConfusionTranspose", "Conv2DBackpropFilter", "Conv3DBackpropFilter",
    "Conv3DBackpropInput", "DepthwiseConv2DBackpropFilter", "DepthwiseConv2DBackpropInput",
    "DivNoNan", "DropOutDoMask", "DropOutGenMask", "Eltwise", "Erfc", "Expm1", "Fill", "FloorDiv",
    "FloorMod", "FusedMulAdd", "FusedMulAddN", "Inv", "IsFinite", "L2Loss", "LayerNormBetaGammaBackprop",
    "LayerNormXBackprop", "Log1p", "LpNorm", "MaskedFill", "MaxPoolWithArgmax", "MseLoss", "MulNoNan",
    "OnesLike", "ReduceAll", "ReduceAny", "Reverse", "Rint", "Scale", "ScatterAdd", "ScatterUpdate",
    "SigmoidCrossEntropyWithLogits", "SmoothL1Loss", "SpaceToBatch", "SpaceToBatchND", "SquareSumAll",
    "SquareSumV1", "SquaredDifference", "TransData", "TruncateDiv", "TruncateMod", "UnsortedSegmentSum",
    "Xdivy", "Xlogy", "ZerosLike"};
// clang-format on

std::string spelling_of(std::string_view name) {
  std::string spelling;
  for (const unsigned char c : name)
    if (c != '_') spelling += static_cast<char>(std::tolower(c));
  return spelling;
}

struct Entry {
  std::string name, meaning;
  bool (*condition)(const Node&) = nullptr;
};

/// By spelling.
const std::map<std::string, Entry>& dictionary() {
  static const auto entries = [] {
    std::map<std::string, Entry> all;
    auto add = [&](std::string_view name, std::string_view meaning, auto condition) {
      all.emplace(spelling_of(name), Entry{std::string(name), spelling_of(meaning), condition});
    };
    for (const auto& [meaning, names, condition] : synonyms)
      for (const std::string_view name : names) add(name, meaning, condition);
    for (const std::string_view name : absent) add(name, name, nullptr);
    for (const onnx::Translators family : onnx::all_translators())
      for (const onnx::Translator& translator : family) add(translator.op, translator.op, nullptr);
    for (const akg::Translators family : akg::all_translators())
      for (const akg::Translator& translator : family) add(translator.op, translator.op, nullptr);
    for (const Op* op : all_ops())
      if (!op->is_tailored) add(op->name, op->name, nullptr);
    return all;
  }();
  return entries;
}

constexpr std::string_view suffixes[] = {"", "d", "v2", "v3", "v4", "v2d", "v3d"};

const Entry* look_up(const std::string& spelling) {
  for (const std::string_view suffix : suffixes)
    if (spelling.ends_with(suffix))
      if (const auto found = dictionary().find(spelling.substr(0, spelling.size() - suffix.size()));
          found != dictionary().end())
        return &found->second;
  return nullptr;
}

}  // namespace

OpName::OpName(std::string_view written)
    : written_(written), spelling_(spelling_of(written)), meaning_(spelling_) {
  if (const Entry* entry = look_up(spelling_)) {
    meaning_ = entry->meaning;
    condition_ = entry->condition;
  }
}

bool OpName::is_known() const {
  // A list for training also names gradients, which match nothing here.
  const size_t grad = spelling_.rfind("grad");
  const bool is_gradient = grad != std::string::npos &&
                           look_up(spelling_.substr(0, grad)) != nullptr &&
                           std::ranges::count(suffixes, spelling_.substr(grad + 4)) > 0;
  return is_gradient || look_up(spelling_) != nullptr;
}

std::string OpName::nearest_known() const {
  std::vector<std::string> names;
  for (const auto& [spelling, entry] : dictionary()) names.push_back(entry.name);
  std::string near = nearest(written_, names);
  // The suffixes, too, are misspelt, or follow what is.
  for (size_t cut = 1; near.empty() && cut <= 3 && cut + 2 < written_.size(); ++cut)
    near = nearest(written_.substr(0, written_.size() - cut), names);
  return near;
}

int OpName::fit(const Node& node, const Origin* origin) const {
  const OpName model(origin != nullptr ? std::string_view(origin->op) : node.op->name);
  if (model == *this) return 3;
  if (condition_ != nullptr) return condition_(node) ? 2 : 0;
  // The `exp` within a Softplus is no Exp, but the matmul within a Gemm is a MatMul.
  const bool stands_out = node.is(Op::Kind::composite) || node.is(Op::Kind::contraction);
  return model.meaning_ == meaning_ || (stands_out && spelling_of(node.op->name) == meaning_) ? 1
                                                                                              : 0;
}

bool OpName::is_product(const Origin& origin) {
  const std::string meaning = OpName(origin.op).meaning_;
  return std::ranges::any_of(
      std::array{"matmul", "gemm", "conv", "einsum", "attention"},
      [&](const char* word) { return meaning.find(word) != std::string::npos; });
}

}  // namespace graft
