#include "import/paddle/program.h"

#include <algorithm>
#include <set>

#include "import/paddle/translators.h"

namespace graft::paddle {
namespace {

struct ElementType {
  std::string_view name, short_name;
  int64_t number, in_onnx;
};

// clang-format off
constexpr ElementType element_types[] = {
    {"bool",      "t_bool", 0,  9},   {"int16",      "t_i16",  1,  5},
    {"int32",     "t_i32",  2,  6},   {"int64",      "t_i64",  3,  7},
    {"float16",   "t_f16",  4,  10},  {"float32",    "t_f32",  5,  1},
    {"float64",   "t_f64",  6,  11},  {"uint8",      "t_ui8",  20, 2},
    {"int8",      "t_i8",   21, 3},   {"bfloat16",   "t_bf16", 22, 16},
    {"complex64", "t_c64",  23, 14},  {"complex128", "t_c128", 24, 15},
};

/// They say where an op came from or how to run it, or repeat what its operands tell.
const std::set<std::string_view> remarks = {
    "op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "struct_name", "name",
    "place", "place_type", "force_cpu", "stop_gradient", "persistable", "with_quant_attr",
    "out_threshold", "is_test", "use_cudnn", "use_mkldnn", "use_onednn", "mkldnn_data_type",
    "onednn_data_type", "workspace_size_MB", "exhaustive_search", "im2col_step", "infer_flags",
    "in_dtype", "sparse", "is_sparse", "seed", "fix_seed", "stable", "sorted", "input_size",
    "x_data_format", "y_data_format", "head_number", "Scale_in", "Scale_in_eltwise", "Scale_out",
    "Scale_weights", "Scale_x", "Scale_y", "scale_x", "scale_y", "scale_out", "slot",
};
// clang-format on

/// A switch that is off asks for nothing, whatever it is.
bool is_off(const Attribute& attribute) {
  return attribute.text.empty() && attribute.texts.empty() && !attribute.graph &&
         std::ranges::count(attribute.reals, 0) == std::ssize(attribute.reals);
}

}  // namespace

int64_t type_number(std::string_view name) {
  for (const ElementType& type : element_types)
    if (name == type.name || name == type.short_name) return type.number;
  if (name.starts_with("Undefined")) return -1;
  throw bad_input("the element type '{}' is not supported", name)
      .remedy("save a version of the model in float32");
}

int64_t onnx_type(int64_t number) {
  const auto* found = std::ranges::find(element_types, number, &ElementType::number);
  if (found != std::end(element_types)) return found->in_onnx;
  throw bad_input("the element type number {} is not supported", number)
      .remedy("save a version of the model in float32");
}

onnx::ValueInfo declaration(std::string name, int64_t type, const Ints& shape) {
  onnx::ValueInfo info{{std::move(name)}, onnx_type(type)};
  for (const int64_t size : shape) info.port.shape.push_back({std::max<int64_t>(size, -1)});
  return info;
}

onnx::ValueInfo named(std::string name) { return {{.name = std::move(name), .ranked = false}}; }

Attribute numbers(std::string name, Ints integers, std::vector<double> reals, bool is_list) {
  using Kind = Attribute::Kind;
  Attribute result{.name = std::move(name), .kind = is_list ? Kind::integers : Kind::integer};
  result.is_any_number = true;
  if (reals.empty()) reals.assign(integers.begin(), integers.end());
  if (integers.empty()) {
    integers = graft::integers(tensor_of(DType::i64, {std::ssize(reals)}, reals));
    if (!std::ranges::equal(reals, integers, {}, {}, [](int64_t n) { return double(n); }))
      result.kind = is_list ? Kind::reals : Kind::real;
  }
  result.integers = std::move(integers);
  result.reals = std::move(reals);
  return result;
}

Attribute text(std::string name, std::string text) {
  return {.name = std::move(name), .kind = Attribute::Kind::text, .text = std::move(text)};
}

Attribute subgraph(std::string name, GraphProto graph) {
  return {.name = std::move(name),
          .kind = Attribute::Kind::graph,
          .graph = std::make_unique<GraphProto>(std::move(graph))};
}

NodeProto node(std::string op, std::string name, std::string_view meaning,
               std::vector<std::string> inputs, std::vector<std::string> outputs,
               std::vector<Attribute> attributes) {
  for (Attribute& each : attributes) each.is_idle = is_off(each) || remarks.contains(each.name);
  const Row* row = find_row(meaning);
  return {.origin = std::make_shared<const Origin>(Origin{std::move(op), std::move(name)}),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs),
          .attributes = std::move(attributes),
          .translator = row != nullptr ? &row->translator : onnx::find_translator(meaning)};
}

NodeProto loop(std::string name, std::string condition, std::vector<std::string> firsts,
               std::vector<std::string> lasts, GraphProto body) {
  body.inputs.insert(body.inputs.begin(), {named("(round)"), named("(goes on)")});
  firsts.insert(firsts.begin(), {"", std::move(condition)});
  NodeProto result = node("while", std::move(name), "Loop", std::move(firsts), std::move(lasts));
  result.attributes.push_back(subgraph("body", std::move(body)));
  return result;
}

NodeProto branch(std::string op, std::string name, std::string condition,
                 std::vector<std::string> outputs, GraphProto yes, GraphProto no) {
  NodeProto result =
      node(std::move(op), std::move(name), "If", {std::move(condition)}, std::move(outputs));
  result.attributes.push_back(subgraph("then_branch", std::move(yes)));
  result.attributes.push_back(subgraph("else_branch", std::move(no)));
  return result;
}

Error too_deep() {
  return bad_input("its blocks are nested too deeply: the limit is {}", onnx::deepest_nesting);
}

}  // namespace graft::paddle
