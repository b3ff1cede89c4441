// Makes a program of the blocks in a .pdmodel file.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "import/paddle/pdmodel.h"

namespace graft::paddle {
namespace {

/// The version is that of the Paddle which wrote the file.
constexpr int64_t first_with_scalars = 2'005'000, first_unknown = 4'000'000;

const std::string& first_in(const Slots& slots, std::string_view slot, const OpDesc& op) {
  const auto found = slots.find(slot);
  if (found == slots.end() || found->second.empty())
    throw bad_input("an op '{}' lacks its '{}'", op.type, slot).remedy("save the model again");
  return found->second[0];
}

int64_t integer_in(const OpDesc& op, std::string_view name) {
  const auto found = std::ranges::find(op.attributes, name, &Attribute::name);
  if (found == op.attributes.end() || found->integers.empty())
    throw bad_input("an op '{}' lacks its '{}'", op.type, name).remedy("save the model again");
  return found->integers[0];
}

class Reader {
 public:
  explicit Reader(ProgramDesc description) : description_(std::move(description)) {}

  Program read() && {
    for (const BlockDesc& block : description_.blocks)
      variables_.insert(block.variables.begin(), block.variables.end());
    for (const auto& [name, variable] : variables_) {
      if (!variable.is_saved || variable.kind != VarDesc::Kind::tensor) continue;
      program_.parameters.push_back({name, variable.tensor.shape, onnx_type(variable.tensor.type)});
      if (variable.is_detached) program_.buffers.push_back(name);
      assigned_.insert(name);
    }
    program_.graph = block_at(0, 0);
    for (auto& [column, input] : fed_) program_.graph.inputs.push_back(std::move(input));
    for (auto& [column, output] : fetched_) program_.graph.outputs.push_back(std::move(output));
    return std::move(program_);
  }

 private:
  onnx::ValueInfo declared(const std::string& name) const {
    const auto found = variables_.find(name);
    if (found == variables_.end() || found->second.kind != VarDesc::Kind::tensor)
      throw bad_input("the input or output '{}' is not a tensor", name)
          .remedy("save the model with plain tensors as its inputs and outputs");
    return declaration(name, found->second.tensor.type, found->second.tensor.shape);
  }

  GraphProto block_at(int64_t number, int depth) {
    if (depth > onnx::deepest_nesting) throw too_deep();
    if (number < 0 || number >= std::ssize(description_.blocks) || !read_.insert(number).second)
      throw bad_input("its block {} is missing, or is used twice", number)
          .remedy("save the model again");
    BlockDesc& description = description_.blocks[number];
    GraphProto block;
    for (const auto& [name, variable] : description.variables)
      if (variable.kind == VarDesc::Kind::array && assigned_.insert(name).second)
        block.nodes.push_back(node("create_array", name, "create_array", {}, {name}));
    for (OpDesc& op : description.ops) add(op, block, depth);
    return block;
  }

  void add(OpDesc& op, GraphProto& block, int depth) {
    if (op.type == "feed") {
      fed_.emplace(integer_in(op, "col"), declared(first_in(op.outputs, "Out", op)));
      assigned_.insert(first_in(op.outputs, "Out", op));
    } else if (op.type == "fetch") {
      fetched_.emplace(integer_in(op, "col"), declared(first_in(op.inputs, "X", op)));
    } else if (op.type == "while" || op.type == "conditional_block") {
      add_control(op, block, depth);
    } else {
      const std::string type = op.type;
      const Slots outputs = op.outputs;
      add_respelled(std::move(op), block);
      for (const auto& [slot, names] : outputs)
        for (const std::string& name : names) {
          assigned_.insert(name);
          if (slot == "Out" && stands_for_a_scalar(name))
            block.nodes.push_back(node(type, name, "graft.listed", {name}, {name}));
        }
    }
  }

  /// Paddle once had no tensors without axes.
  bool stands_for_a_scalar(const std::string& name) const {
    const auto found = variables_.find(name);
    return description_.version < first_with_scalars && found != variables_.end() &&
           found->second.kind == VarDesc::Kind::tensor && found->second.tensor.shape == Ints{1};
  }

  void add_control(OpDesc& op, GraphProto& block, int depth) {
    // What a block assigns for the first time is still wanted after it.
    for (const std::string& name : op.outputs["Out"])
      if (assigned_.insert(name).second)
        block.nodes.push_back(node(op.type, name, "Optional", {}, {name}));
    const int64_t number = integer_in(op, "sub_block");
    const std::string name = sformat("block {}", number);
    GraphProto inner = block_at(number, depth + 1);
    if (op.type == "while") {
      const std::string& condition = first_in(op.inputs, "Condition", op);
      inner.outputs.push_back(named(condition));
      return block.nodes.push_back(loop(name, condition, {}, {}, std::move(inner)));
    }
    if (integer_in(op, "is_scalar_condition") == 0)
      throw bad_input("{} depends on whether a tensor is empty, which is not supported", name)
          .remedy("write the branch as Python's `if`, and save the model again");
    block.nodes.push_back(
        branch(op.type, name, first_in(op.inputs, "Cond", op), {}, std::move(inner), {}));
  }

  ProgramDesc description_;
  Program program_;
  std::map<std::string, VarDesc> variables_;
  std::set<std::string> assigned_;
  std::set<int64_t> read_;
  std::multimap<int64_t, onnx::ValueInfo> fed_, fetched_;
};

}  // namespace

Program read_pdmodel(std::string_view bytes) {
  ProgramDesc description = decode_program(bytes);
  if (const int64_t version = description.version; version >= first_unknown)
    throw bad_input("its program has version {}.{}, and graft reads those of Paddle 2 and 3",
                    version / 1'000'000, version / 1000 % 1000)
        .remedy("upgrade graft, or save the model with an older Paddle");
  return Reader(std::move(description)).read();
}

}  // namespace graft::paddle
