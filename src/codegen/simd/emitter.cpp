#include "codegen/simd/emitter.h"

#include <algorithm>
#include <utility>

#include "codegen/scalars.h"
#include "ops/check.h"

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

}  // namespace

Emitter::Emitter(const Region& region, const Target& target, const Index& point)
    : Expressions(region, point), width_(target.lanes), workers_(target.workers) {}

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
  // A sign is the same in every lane if the lanes fall into one block.
  const auto differs = [&](const Size& size) {
    return !size.never_negative() && size.mentions(lanes_.variable) &&
           spread(floor_div(size, width_)) != Spread::same;
  };
  for (const Source& source : value->op->locate(value.node(), index))
    if (std::ranges::any_of(source.conditions, differs) ||
        (source.operand == Source::number && spread(source.index[0]) == Spread::scattered))
      return lane_by_lane(value, index);
  return Expressions::moved(value, index);
}

std::string Emitter::gathered(Value value, Index index) {
  const Index where = broadcast_index(value->operands[1].shape(), index);
  if (std::ranges::any_of(where, [&](const Size& size) { return spread(size) != Spread::same; }))
    return lane_by_lane(value, index);
  return Expressions::gathered(value, std::move(index));
}

std::string Emitter::epilogue(const Lanes& lanes, const std::string& vector) {
  return fragment([&] {
    across(lanes, [&] {
      define(*region().anchor, vector);
      for (const Value output : region().outputs) store(output);
    });
  });
}

Recipe Emitter::finish(std::string_view pattern, Holes holes, const Size& tasks,
                       int64_t scratch_bytes) {
  const std::string padding = clear_padding("task", "tasks");
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::vector<std::string> unpacked;
  auto pass = [&](const std::string& type, const std::string& name, const std::string& from) {
    parameters.push_back(type + " " + name);
    arguments.push_back(name);
    unpacked.push_back(from);
  };
  for (const Values* values : {&region().inputs, &region().outputs})
    for (const Value value : *values)
      pass(sformat("{}{}*{}", values == &region().inputs ? "const " : "",
                   stored_type(value.dtype()), may_overlap(value) ? "" : " restrict"),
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
          tasks, round_up(scratch_bytes, alignment), workers_, checked_nodes()};
}

}  // namespace graft::simd
