#include "codegen/expressions.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "codegen/scalars.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/gather.h"

namespace graft {
namespace {

uint64_t key_of(Value value, const Index& index) {
  auto key = static_cast<uint64_t>(value.id());
  for (const Size& size : index) key = hash_mix(key, size.hash());
  return hash_mix(key, 0);
}

ptrdiff_t position(const Values& values, Value value) {
  const auto found = std::ranges::find(values, value);
  return found == values.end() ? -1 : found - values.begin();
}

bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

}  // namespace

Expressions::Expressions(const Region& region, const Index& point) : region_(region) {
  for (const Node* node : region.nodes)
    if (const auto found = region.spine.find(node->id); found != region.spine.end()) {
      const int leader = found->second;
      indices_[node->id] = leader != Region::no_leader
                               ? follow(*node, index_of(node->operands[leader]))
                           : node->is(Op::Kind::reduce) ? follow(*node, point)
                                                        : point;
    }
}

std::string Expressions::buffer(Value value) const {
  const ptrdiff_t input = position(region_.inputs, value);
  return input >= 0 ? sformat("in{}", input) : sformat("out{}", position(region_.outputs, value));
}

Address Expressions::address(Value value, const Index& index) const {
  return address_of(value, index, [&](Value v) { return position(region_.inputs, v) >= 0; })
      .value();
}

std::string Expressions::pointer(const Address& address) {
  if (address.offset == 0) return buffer(address.base);
  return sformat("{} + ({})", buffer(address.base), integer(address.offset));
}

std::string Expressions::at(Value value, const Index& index) {
  const auto spine = indices_.find(value->id);
  const Index& where = spine != indices_.end() ? spine->second : index;
  return remembered(key_of(value, where), [&] { return compute(value, where); });
}

void Expressions::define(Value spine, const std::string& vector) {
  remembered(key_of(spine, index_of(spine)),
             [&] { return let(vector_type(spine.dtype()), vector); });
}

bool Expressions::is_rounded(Value half) const {
  if (is_literal(half) || position(region_.inputs, half) >= 0 || half->is(op::cast)) return true;
  return (half->is(Op::Kind::movement) || half->is(Op::Kind::gather) || half->is(op::copy)) &&
         std::ranges::all_of(half->operands,
                             [&](Value v) { return !is_half(v.dtype()) || is_rounded(v); });
}

std::string Expressions::compute(Value value, const Index& index) {
  const std::string type = vector_type(value.dtype());
  if (is_literal(value)) return let(type, literal(*constant_of(value)));
  if (position(region_.inputs, value) >= 0) return load(value, index);
  if (value->is(Op::Kind::movement)) return moved(value, index);
  if (value->is(Op::Kind::gather)) return gathered(value, index);

  GRAFT_ASSERT(value->is(Op::Kind::elementwise));
  // Quantising and dequantising again need not pack the lanes into bytes.
  if (const Value bytes = value->operands[0]; value->is(op::cast) && value.dtype() == DType::f32 &&
                                              is_byte(bytes.dtype()) && bytes->is(op::cast) &&
                                              position(region_.inputs, bytes) < 0 &&
                                              bytes->operands[0].dtype() == DType::f32)
    return let(type, sformat("gk_convert(f32, {})",
                             truncated(at(bytes->operands[0], index), bytes.dtype())));
  std::vector<std::string> operands;
  for (const Value operand : value->operands)
    operands.push_back(at(operand, broadcast_index(operand.shape(), index)));
  const DType from = value->operands.back().dtype();
  if (value->is(op::copy)) return operands[0];
  if (value->is(op::cast)) {
    // Halves are computed in f32 registers. Rounding here makes fusion hide no overflow.
    if (is_half(from) && !is_rounded(value->operands[0]))
      operands[0] = let(vector_type(from), converted(operands[0], DType::f32, from));
    return let(type, converted(operands[0], from, value.dtype()));
  }
  if (value->is(op::bitcast)) return let(type, reinterpreted(operands[0], from, value.dtype()));
  return let(type, applied(*value->op, from, std::move(operands)));
}

std::string Expressions::moved(Value value, const Index& index) {
  std::vector<Source> sources = value->op->locate(value.node(), index);
  for (Source& source : sources)
    std::erase_if(source.conditions, [](const Size& size) { return size.never_negative(); });
  auto fetch = [&](const Source& source) {
    return source.operand == Source::number ? number(value.dtype(), source.index[0])
                                            : at(value->operands[source.operand], source.index);
  };
  if (!sources.empty() && sources[0].conditions.empty()) return fetch(sources[0]);

  std::vector<std::string> tests;
  for (const Source& source : sources) {
    std::vector<std::string> parts;
    for (const Size& size : source.conditions) parts.push_back(integer(size) + " >= 0");
    tests.push_back(parts.empty() ? "1" : join(parts, " && "));
  }
  std::string name = fresh("v");
  line("{} {} = {{0}};", vector_type(value.dtype()), name);
  for (size_t i = 0; i < sources.size(); ++i)
    block(sformat("{}if ({})", i > 0 ? "else " : "", tests[i]),
          [&] { line("{} = {};", name, fetch(sources[i])); });
  return name;
}

Size Expressions::checked(const Node& node, const std::string& vector, const Size& length) {
  if (std::ranges::count(checked_, &node) == 0) checked_.push_back(&node);
  const auto site = std::ranges::find(checked_, &node) - checked_.begin() + 1;
  return Size::index(let("i64", sformat("gk_checked(gk_first_lane({}), {}, {}, status)", vector,
                                        invariant(length), site)),
                     length);
}

std::string Expressions::gathered(Value value, Index index) {
  const Value table = value->operands[0];
  const Value picks = value->operands[1];
  const Index where = broadcast_index(picks.shape(), index);
  const int64_t axis = value->as<Gather>().axis;
  index[axis] = checked(value.node(), at(picks, where), table.dim(axis));
  return at(table, broadcast_index(table.shape(), index));
}

bool Expressions::may_overlap(Value value) const {
  return std::ranges::any_of(region_.in_place, [&](const auto& pair) {
    return pair.first == value || pair.second == value;
  });
}

void Expressions::clear_padding(Value output, std::string_view share, std::string_view shares) {
  const Type& type = output.type();
  Shape padded = type.shape;
  for (const auto& [axis, size] : type.layout.blocks())
    padded[axis] = ceil_div(padded[axis], size) * size;
  for (const auto& [axis, size] : type.layout.blocks()) {
    if (padded[axis] == type.dim(axis)) continue;
    Shape box = padded;
    box[axis] = padded[axis] - type.dim(axis);
    padded[axis] = type.dim(axis);  // Each corner belongs to one box.
    Index index = unflatten(Size::index("i", product(box)), box);
    index[axis] = index[axis] + type.dim(axis);
    block(sformat("for (i64 n = {0}, i = n * {1} / {2}; i < n * ({1} + 1) / {2}; ++i)",
                  invariant(product(box)), share, shares),
          [&] {
            line("*({}) = 0;", pointer({output, type.offset(index)}));
          });
  }
}

std::string Expressions::clear_padding(std::string_view share, std::string_view shares) {
  return fragment([&] {
    for (const Value output : region_.outputs) clear_padding(output, share, shares);
  });
}

}  // namespace graft
