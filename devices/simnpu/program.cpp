#include "program.h"

#include <algorithm>
#include <span>

#include "failure.h"

namespace graft::simnpu {
namespace {

const Op* find_op(std::string_view name) {
  for (const Ops* ops : {&pointwise_ops(), &line_ops(), &movement_ops(), &matrix_ops()})
    if (const auto found = ops->find(name); found != ops->end()) return &found->second;
  return nullptr;
}

std::vector<size_t> ids(const graft_value* const* values, size_t count) {
  std::vector<size_t> result;
  for (const graft_value* value : std::span(values, count)) result.push_back(value->id);
  return result;
}

}  // namespace

int64_t Call::pick(int64_t index, int64_t size) const {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (status[0] == 0) std::ranges::copy(Ints{site, index, size}, status);
  return 0;
}

void Program::check(const graft_region& region) {
  const std::span values(region.values, region.value_count);
  for (const graft_node* node : std::span(region.nodes, region.node_count)) {
    const std::string op = node->op;
    if (find_op(op) == nullptr) throw Failure{GRAFT_REFUSED, "it has no kernel for " + op};
    if (!movement_ops().contains(op) && std::ranges::count(values, GRAFT_U64, &graft_value::dtype))
      throw Failure{GRAFT_REFUSED, "it has no arithmetic on uint64"};
  }
}

Program::Program(const graft_region& region, Faults* faults)
    : inputs(ids(region.inputs, region.input_count)),
      outputs(ids(region.outputs, region.output_count)) {
  for (const graft_value* value : std::span(region.values, region.value_count)) {
    require(value->id == arrays.size(), "a value's id is not its position");
    arrays.push_back({value->dtype, {value->shape, value->shape + value->rank}});
    layouts.push_back(Layout::of(*value));
    require(std::ranges::count(arrays.back().shape, GRAFT_VARIES) == 0,
            "a size is GRAFT_VARIES where it has to be known");
  }
  int64_t sites = 0;
  for (const graft_node* node : std::span(region.nodes, region.node_count)) {
    const std::string_view op = node->op;
    nodes.push_back({.op = find_op(op),
                     .operands = ids(node->operands, node->operand_count),
                     .result = node->results[0]->id,
                     .site = op == "gather" || op == "scatter" ? ++sites : 0,
                     .is_spoilt = faults != nullptr && faults->spoils(*node)});
    for (const graft_attribute& a : std::span(node->attributes, node->attribute_count))
      nodes.back().attributes[a.name] = {
          {a.integers, a.integers + a.count}, a.real, a.text != nullptr ? a.text : ""};
  }
}

bool Program::Node::operator==(const Node& other) const {
  auto integers = [](const auto& attribute) -> const Ints& { return attribute.second.integers; };
  return op == other.op && operands == other.operands &&
         std::ranges::equal(attributes, other.attributes, {}, integers, integers);
}

void Program::run(std::vector<Array> placed, int64_t* status, Overflow& overflow) const {
  std::vector<int> readers(placed.size());
  for (const Node& node : nodes)
    for (const size_t id : node.operands) ++readers[id];
  std::vector<std::vector<std::byte>> temporaries(placed.size());

  for (const Node& node : nodes) {
    require(node.site == 0 || status != nullptr, "a kernel that picks by index has no status");
    Array& result = placed[node.result];
    if (result.data == nullptr) {
      temporaries[node.result].resize(bytes(node.result));
      result.data = temporaries[node.result].data();
    }
    // The units' own buffers, in which the padding is masked out.
    std::vector<std::vector<std::byte>> buffers;
    auto unpacked = [&](size_t id) {
      Array array = placed[id];
      if (!layouts[id].is_row_major()) array.data = buffers.emplace_back(array.bytes()).data();
      return array;
    };
    Call call{{}, unpacked(node.result), node.attributes, overflow, status, node.site};
    for (const size_t id : node.operands)
      if (call.in.emplace_back(unpacked(id)).data != placed[id].data)
        load_tiles(call.in.back(), placed[id].data, layouts[id]);
    if (result.count() > 0) (*node.op)(call);
    if (result.count() > 0 && node.is_spoilt) spoil(call.out.data, result.dtype);
    if (call.out.data != result.data) store_tiles(call.out, result.data, layouts[node.result]);
    for (const size_t id : node.operands)
      if (--readers[id] == 0) temporaries[id] = std::vector<std::byte>();
  }
}

}  // namespace graft::simnpu
