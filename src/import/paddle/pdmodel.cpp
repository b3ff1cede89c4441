// Decodes the protobuf of a .pdmodel file.
#include "import/paddle/pdmodel.h"

#include "base/error.h"
#include "import/onnx/wire.h"

namespace graft::paddle {
namespace {

using onnx::Fields;

void append_scalar(std::string_view message, Ints& integers, std::vector<double>& reals) {
  enum { b = 2, i, r };
  for (Fields field(message); field.next();) {
    if (field.number() == b || field.number() == i) field.append_to(integers);
    if (field.number() == r) field.append_to(reals, DType::f64);
  }
}

void decode_attribute(std::string_view message, OpDesc& op) {
  // clang-format off
  enum { name = 1, type, i, f, s, ints, floats, strings, b = 10, bools, block, l, blocks, longs,
         doubles, variable, variables, double_, scalar, scalars };
  enum Type { INT, FLOAT, STRING, INTS, FLOATS, STRINGS, BOOLEAN, BOOLEANS, BLOCK, LONG, BLOCKS,
              LONGS, FLOAT64S, VAR, VARS, FLOAT64, SCALAR, SCALARS };
  // clang-format on
  std::string called;
  int64_t kind = -1;
  Ints integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  for (Fields field(message); field.next();) {
    const uint32_t n = field.number();
    if (n == name) called = field.bytes();
    if (n == type) kind = field.integer();
    if (n == i || n == ints || (n >= b && n <= longs)) field.append_to(integers);
    if (n == f || n == floats) field.append_to(reals);
    if (n == doubles || n == double_) field.append_to(reals, DType::f64);
    if (n == scalar || n == scalars) append_scalar(field.bytes(), integers, reals);
    if (n == s || n == strings || n == variable || n == variables)
      texts.emplace_back(field.bytes());
  }
  const bool is_list = kind == INTS || kind == FLOATS || kind == BOOLEANS || kind == BLOCKS ||
                       kind == LONGS || kind == FLOAT64S || kind == SCALARS;
  if (kind == VAR || kind == VARS) {
    op.inputs[called] = std::move(texts);
  } else if (kind == STRING || kind == STRINGS) {
    op.attributes.push_back(text(called, texts.empty() ? "" : texts[0]));
  } else if (integers.empty() == reals.empty() && !(is_list && reals.empty())) {
    throw bad_input("the attribute '{}' of an op is malformed", called);
  } else {
    op.attributes.push_back(numbers(called, std::move(integers), std::move(reals), is_list));
  }
}

void decode_slot(std::string_view message, Slots& slots) {
  enum { parameter = 1, arguments };
  std::string name;
  std::vector<std::string> variables;
  for (Fields field(message); field.next();) {
    if (field.number() == parameter) name = field.bytes();
    if (field.number() == arguments) variables.emplace_back(field.bytes());
  }
  if (!variables.empty()) slots[name] = std::move(variables);
}

OpDesc decode_op(std::string_view message) {
  enum { inputs = 1, outputs, type, attrs };
  OpDesc op;
  for (Fields field(message); field.next();) {
    if (field.number() == inputs) decode_slot(field.bytes(), op.inputs);
    if (field.number() == outputs) decode_slot(field.bytes(), op.outputs);
    if (field.number() == type) op.type = field.bytes();
    if (field.number() == attrs) decode_attribute(field.bytes(), op);
  }
  return op;
}

void decode_variable(std::string_view message, BlockDesc& block) {
  enum { name = 1, type, persistable, stop_gradient = 6, kind = 1, dense = 3, desc = 1 };
  std::string called;
  VarDesc variable;
  for (Fields field(message); field.next();) {
    if (field.number() == name) called = field.bytes();
    if (field.number() == persistable) variable.is_saved = field.integer() != 0;
    if (field.number() == stop_gradient) variable.is_detached = field.integer() != 0;
    if (field.number() != type) continue;
    for (Fields part(field.bytes()); part.next();) {
      if (part.number() == kind) variable.kind = VarDesc::Kind(part.integer());
      if (part.number() != dense) continue;
      for (Fields inner(part.bytes()); inner.next();)
        if (inner.number() == desc) variable.tensor = decode_tensor_desc(inner.bytes());
    }
  }
  block.variables[called] = std::move(variable);
}

BlockDesc decode_block(std::string_view message) {
  enum { vars = 3, ops };
  BlockDesc block;
  for (Fields field(message); field.next();) {
    if (field.number() == vars) decode_variable(field.bytes(), block);
    if (field.number() == ops) block.ops.push_back(decode_op(field.bytes()));
  }
  return block;
}

}  // namespace

TensorDesc decode_tensor_desc(std::string_view message) {
  enum { data_type = 1, dims };
  TensorDesc tensor;
  for (Fields field(message); field.next();) {
    if (field.number() == data_type) tensor.type = field.integer();
    if (field.number() == dims) field.append_to(tensor.shape);
  }
  return tensor;
}

ProgramDesc decode_program(std::string_view bytes) try {
  enum { blocks = 1, version = 4 };
  ProgramDesc program;
  for (Fields field(bytes); field.next();) {
    if (field.number() == blocks) program.blocks.push_back(decode_block(field.bytes()));
    if (field.number() != version) continue;
    for (Fields number(field.bytes()); number.next();) program.version = number.integer();
  }
  if (program.blocks.empty()) throw protozero::end_of_buffer_exception();
  return program;
} catch (const protozero::exception&) {
  throw bad_input("it is truncated or damaged, or is not a Paddle program")
      .remedy("download or save it again");
}

/// It starts with a block, whose number is 0 and whose parent's is -1.
bool looks_like_pdmodel(std::string_view bytes) {
  using namespace std::string_view_literals;
  return bytes.starts_with('\n') && bytes.substr(0, 12).find("\x08\0\x10\xff\xff"sv) != bytes.npos;
}

}  // namespace graft::paddle
