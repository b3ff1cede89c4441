#include "codegen/simt/emitter.h"

#include <utility>

#include "codegen/scalars.h"
#include "ops/check.h"

namespace graft::simt {
namespace {

constexpr std::string_view each_pattern =
#include "group_each.c.inc"
    ;

constexpr std::string_view entry = R"(
GK_INLINE void clear_padding($parameters) {
  $padding
}

GK_KERNEL(ITEMS) void graft_main($given) {
  GK_SHARED Shared shared;
  run($unpacked);
  clear_padding($unpacked);
}
)";

}  // namespace

int64_t covering(const Size& size, int64_t most) {
  int64_t power = 1;
  while (power < most && !(power - size).never_negative()) power *= 2;
  return power;
}

void Emitter::each_in(const Runs& runs, const std::function<void()>& body, const Values& stored) {
  run_ = runs.size;
  for (const Value x : stored)
    if (start_of_run(x, index_of(x))) {
      line("{} {}_run;", run_type(x), buffer(x));
      held_.push_back(x);
    }
  block(sformat("GK_UNROLL for (i64 l = 0; l < {}; ++l)", runs.size), body);
  for (const Value x : std::exchange(held_, {}))
    if (const std::optional<Address> start = start_of_run(x, index_of(x)))
      line("*(GK_GLOBAL {}*)({}) = {}_run;", run_type(x), pointer(*start), buffer(x));
  run_ = 1;
}

std::string Emitter::run_type(Value x) const {
  return sformat("{}x{}", stored_type(x.dtype()), run_);
}

std::optional<Address> Emitter::start_of_run(Value x, const Index& index) const {
  // A run is aligned to its length, which a buffer is only up to a point.
  if (static_cast<size_t>(run_) * element_bytes(x.dtype()) > alignment) return std::nullopt;
  const Size lane = Size::index("l", run_), start = x.type().offset(index) - lane;
  // Some lanes may be switched off, and the run must lie in the tensor even so.
  const bool is_whole = run_ > 1 && !start.mentions(lane) && floor_mod(start, run_) == 0 &&
                        floor_mod(product(x.type().stored_shape()), run_) == 0;
  return is_whole ? std::optional(Address{x, start}) : std::nullopt;
}

void Emitter::unless_negative(const std::vector<Size>& sizes, const std::function<void()>& body) {
  std::vector<std::string> tests;
  for (const Size& size : sizes)
    if (!size.never_negative()) tests.push_back(integer(size) + " >= 0");
  tests.empty() ? body() : block(sformat("if ({})", join(tests, " && ")), body);
}

std::string Emitter::giving(Value value, const Index& index) {
  return fragment([&] { line("return {};", at(value, broadcast_index(value.shape(), index))); });
}

std::string Emitter::load(Value input, const Index& index) {
  const std::optional<Address> start = start_of_run(input, index);
  const std::string element =
      start ? sformat("gk_load_{}({}).lane[l]", run_type(input), pointer(*start))
            : sformat("{}[{}]", buffer(input), integer(input.type().offset(index)));
  return let(vector_type(input.dtype()), from_stored(input.dtype(), element));
}

std::string Emitter::number(DType dtype, const Size& size) {
  return let(vector_type(dtype), integer(size));
}

void Emitter::store(Value output) {
  const std::string element = to_stored(output.dtype(), at(output));
  if (std::ranges::count(held_, output) > 0)
    return line("{}_run.lane[l] = {};", buffer(output), element);
  line("{}[{}] = {};", buffer(output), integer(output.type().offset(index_of(output))), element);
}

void Emitter::epilogue(const std::string& element) {
  define(*region().anchor, element);
  for (const Value output : region().outputs) store(output);
}

Recipe Emitter::finish(std::string_view pattern, Holes holes, const Size& groups, int64_t items,
                       const Size& scratch_bytes) {
  const std::string padding = clear_padding("GK_WORKER", "(gk_groups() * ITEMS)");
  std::vector<std::string> given, unpacked, parameters, arguments;
  const auto pass = [&](const std::string& type, const std::string& name, const std::string& from) {
    parameters.push_back(type + " " + name);
    arguments.push_back(name);
    unpacked.push_back(from);
  };
  const auto pass_buffer = [&](const std::string& element, const std::string& name, bool is_alone) {
    const char* alone = is_alone ? " GK_RESTRICT" : "";
    given.push_back(sformat("GK_GLOBAL char*{1} {0}, u64 {0}_at", name, alone));
    pass(sformat("GK_GLOBAL {}*{}", element, alone), name,
         sformat("(GK_GLOBAL {0}*)({1} + {1}_at)", element, name));
  };
  for (const Value x : region().inputs)
    pass_buffer("const " + stored_type(x.dtype()), buffer(x), !may_overlap(x));
  for (const Value x : region().outputs)
    pass_buffer(stored_type(x.dtype()), buffer(x), !may_overlap(x));
  pass_buffer("i64", "scratch", false);
  pass_buffer("i64", "status", false);
  for (const int id : symbols()) {
    pass("i64", sformat("s{}", id), sformat("s{}", id));
    given.push_back(parameters.back());
  }
  pass("GK_LOCAL Shared*", "shared", "&shared");

  holes.insert({{"parameters", join(parameters)}, {"arguments", join(arguments)}});
  return {.source = sformat("#define ITEMS {}\n", items) + fill(pattern, holes) +
                    fill(entry, {{"parameters", join(parameters)},
                                 {"padding", padding},
                                 {"given", join(given)},
                                 {"unpacked", join(unpacked)}}),
          .tasks = groups,
          .scratch_bytes = scratch_bytes,
          .checked = checked_nodes(),
          .group_size = items,
          .symbols = {symbols().begin(), symbols().end()}};
}

Each::Each(const Type& walked, const Target& target)
    : runs("own", walked.count(), target.run_in(walked.count())),
      point(walked.shape.size(), 0),
      items(covering(runs.count, target.items())) {
  spread_over(point, walked.shape, walked.layout.order(walked.rank()), runs.position);
}

Recipe Each::finish(Emitter& out, const std::function<void()>& body) const {
  return out.finish(each_pattern,
                    {{"body", out.fragment(body)}, {"runs", out.invariant(runs.count)}},
                    ceil_div(runs.count, items), items);
}

}  // namespace graft::simt
