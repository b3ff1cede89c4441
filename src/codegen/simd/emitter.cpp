#include "codegen/simd/emitter.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "codegen/simd/scalars.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/gather.h"

namespace graft::simd {
namespace {

constexpr std::string_view entry = R"(
GK_INLINE void clear_padding($parameters) {
  $padding
}

__attribute__((visibility("default")))
void graft_main(void* const* buffers, const i64* symbols, i64 task, i64 tasks, void* scratch, i64* status) {
  run($unpacked);
  clear_padding($unpacked);
}
)";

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

std::string vector_type(DType dtype) { return "v" + register_type(dtype); }

}  // namespace

Emitter::Emitter(const Region& region, const Target& target, const Index& point)
    : region_(region), width_(target.lanes), workers_(target.workers) {
  for (const Node* node : region.nodes)
    if (const auto found = region.spine.find(node->id); found != region.spine.end()) {
      const int leader = found->second;
      indices_[node->id] = leader != Region::no_leader
                               ? follow(*node, index_of(node->operands[leader]))
                           : node->is(Op::Kind::reduce) ? follow(*node, point)
                                                        : point;
    }
}

void Emitter::across(Lanes lanes, const std::function<void()>& body) {
  std::swap(lanes, lanes_);
  body();
  lanes_ = std::move(lanes);
}

Size Emitter::with_lane(const Size& size) const {
  const Size first = Size::index("first", INT32_MAX) * (lanes_.aligned ? width_ : 1);
  return size.substitute(lanes_.variable, first + Size::index("lane", width_));
}

Emitter::Spread Emitter::spread(const Size& offset) const {
  if (!offset.mentions(lanes_.variable)) return Spread::same;
  const Size lane = Size::index("lane", width_);
  const Size spelled = with_lane(offset);
  if (!spelled.mentions(lane)) return Spread::same;
  return (spelled - lane).mentions(lane) ? Spread::scattered : Spread::adjacent;
}

std::string Emitter::buffer(Value value) const {
  const ptrdiff_t input = position(region_.inputs, value);
  return input >= 0 ? sformat("in{}", input) : sformat("out{}", position(region_.outputs, value));
}

Address Emitter::address(Value value, const Index& index) const {
  return address_of(value, index, [&](Value v) { return position(region_.inputs, v) >= 0; })
      .value();
}

std::string Emitter::pointer(const Address& address) {
  if (address.offset == 0) return buffer(address.base);
  return sformat("{} + ({})", buffer(address.base), integer(address.offset));
}

std::string Emitter::at(Value value, const Index& index) {
  const auto spine = indices_.find(value->id);
  const Index& where = spine != indices_.end() ? spine->second : index;
  return remembered(key_of(value, where), [&] { return compute(value, where); });
}

void Emitter::define(Value spine, const std::string& vector) {
  remembered(key_of(spine, index_of(spine)),
             [&] { return let(vector_type(spine.dtype()), vector); });
}

bool Emitter::is_rounded(Value half) const {
  if (is_literal(half) || position(region_.inputs, half) >= 0 || half->is(op::cast)) return true;
  return (half->is(Op::Kind::movement) || half->is(Op::Kind::gather) || half->is(op::copy)) &&
         std::ranges::all_of(half->operands,
                             [&](Value v) { return !is_half(v.dtype()) || is_rounded(v); });
}

std::string Emitter::compute(Value value, const Index& index) {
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

void Emitter::each_lane(const Index& index, const std::function<void(const Index&)>& body) {
  ++scattered_;
  block(sformat("for (int l = 0; l < {}; ++l)", lanes_.count), [&] {
    Index here = index;
    if (!lanes_.variable.is_constant()) {
      const Size::Atom& variable = *lanes_.variable.terms()[0].factors[0];
      const Size own = Size::index(let("i64", variable.name + " + l"), variable.extent);
      for (Size& size : here) size = size.substitute(lanes_.variable, own);
    }
    across({0, "1"}, [&] { body(here); });
  });
}

std::string Emitter::lane_by_lane(Value value, const Index& index) {
  std::string name = fresh("v");
  line("{} {} = {{0}};", vector_type(value.dtype()), name);
  each_lane(index, [&](const Index& here) { line("{}[l] = {}[0];", name, compute(value, here)); });
  return name;
}

std::string Emitter::load(Value input, const Index& index) {
  const Size offset = input.type().offset(index);
  const Spread how = spread(offset);
  if (how == Spread::scattered) return lane_by_lane(input, index);
  const std::string stored =
      sformat(how == Spread::same ? "gk_splat({0}, gk_read({0}, {1}))" : "gk_load_{0}({1}, {2})",
              stored_type(input.dtype()), pointer({input, offset}), lanes_.count);
  return let(vector_type(input.dtype()), from_stored(input.dtype(), stored));
}

void Emitter::store(Value output) {
  const std::string type = stored_type(output.dtype());
  std::string vector = at(output);
  if (type != register_type(output.dtype()))
    vector = let("v" + type, to_stored(output.dtype(), vector));
  const Size offset = output.type().offset(index_of(output));
  const Spread how = spread(offset);
  if (how == Spread::same) return line("*({}) = {}[0];", pointer({output, offset}), vector);
  if (how == Spread::adjacent)
    return line("gk_store_{}({}, {}, {});", type, pointer({output, offset}), vector, lanes_.count);
  each_lane({offset}, [&](const Index& here) {
    line("*({}) = {}[l];", pointer({output, here[0]}), vector);
  });
}

std::string Emitter::number(DType dtype, const Size& size) {
  return let(vector_type(dtype),
             sformat("gk_splat({0}, {1}){2}", dtype, integer(size),
                     spread(size) == Spread::adjacent ? sformat(" + gk_lanes({})", dtype) : ""));
}

std::string Emitter::moved(Value value, const Index& index) {
  std::vector<Source> sources = value->op->locate(value.node(), index);
  for (Source& source : sources) {
    std::erase_if(source.conditions, [](const Size& size) { return size.never_negative(); });
    // A sign is the same in every lane if the lanes fall into one block.
    auto differs = [&](const Size& size) {
      return size.mentions(lanes_.variable) && spread(floor_div(size, width_)) != Spread::same;
    };
    if (std::ranges::any_of(source.conditions, differs) ||
        (source.operand == Source::number && spread(source.index[0]) == Spread::scattered))
      return lane_by_lane(value, index);
  }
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

Size Emitter::checked(const Node& node, const std::string& vector, const Size& length) {
  if (std::ranges::count(checked_, &node) == 0) checked_.push_back(&node);
  const auto site = std::ranges::find(checked_, &node) - checked_.begin() + 1;
  return Size::index(
      let("i64", sformat("gk_checked({}[0], {}, {}, status)", vector, invariant(length), site)),
      length);
}

std::string Emitter::gathered(Value value, Index index) {
  const Value table = value->operands[0];
  const Value picks = value->operands[1];
  const Index where = broadcast_index(picks.shape(), index);
  if (std::ranges::any_of(where, [&](const Size& size) { return spread(size) != Spread::same; }))
    return lane_by_lane(value, index);

  const int64_t axis = value->as<Gather>().axis;
  index[axis] = checked(value.node(), at(picks, where), table.dim(axis));
  return at(table, broadcast_index(table.shape(), index));
}

std::string Emitter::epilogue(const Lanes& lanes, const std::string& vector) {
  return fragment([&] {
    across(lanes, [&] {
      define(*region_.anchor, vector);
      for (const Value output : region_.outputs) store(output);
    });
  });
}

void Emitter::clear_padding(Value output) {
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
    block(sformat("for (i64 n = {}, i = n * task / tasks; i < n * (task + 1) / tasks; ++i)",
                  invariant(product(box))),
          [&] {
            line("*({}) = 0;", pointer({output, type.offset(index)}));
          });
  }
}

Kernel Emitter::finish(std::string_view pattern, Holes holes, const Size& tasks,
                       int64_t scratch_bytes) {
  const std::string padding = fragment([&] {
    for (const Value output : region_.outputs) clear_padding(output);
  });
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::vector<std::string> unpacked;
  auto pass = [&](const std::string& type, const std::string& name, const std::string& from) {
    parameters.push_back(type + " " + name);
    arguments.push_back(name);
    unpacked.push_back(from);
  };
  const auto may_overlap = [&](Value value) {
    return std::ranges::any_of(region_.in_place, [&](const auto& pair) {
      return pair.first == value || pair.second == value;
    });
  };
  for (const Values* values : {&region_.inputs, &region_.outputs})
    for (const Value value : *values)
      pass(sformat("{}{}*{}", values == &region_.inputs ? "const " : "", stored_type(value.dtype()),
                   may_overlap(value) ? "" : " restrict"),
           buffer(value), sformat("buffers[{}]", unpacked.size()));
  for (const int id : symbols()) pass("i64", sformat("s{}", id), sformat("symbols[{}]", id));
  pass("i64", "task", "task");
  pass("i64", "tasks", "tasks");
  pass("void* restrict", "scratch", "scratch");
  pass("i64*", "status", "status");

  holes.insert({{"parameters", join(parameters)}, {"arguments", join(arguments)}});
  return {fill(pattern, holes) + fill(entry, {{"parameters", join(parameters)},
                                              {"padding", padding},
                                              {"unpacked", join(unpacked)}}),
          tasks, round_up(scratch_bytes, alignment), workers_, checked_};
}

}  // namespace graft::simd
