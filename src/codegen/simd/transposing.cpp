// Changes of layout, a square of vectors at a time.
#include <algorithm>

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "transposing.c.inc"
    ;

constexpr int64_t strip = 512;
/// The elements in a task.
constexpr int64_t grain = 8192;

/// A run of the domain's axes, walked as one.
struct Run {
  size_t first = 0, count = 0;

  bool has(size_t axis) const { return axis >= first && axis < first + count; }
  std::span<const Size> of(const Shape& domain) const {
    return std::span(domain).subspan(first, count);
  }
};

class Squares {
 public:
  Squares(const Region& region, const Target& target, Run along, Run across)
      : output_(region.outputs[0]),
        along_(Size::index("along", product(along.of(region.domain)))),
        across_(Size::index("across", product(across.of(region.domain)))),
        out_(region, target, point(region.domain, along, across)) {}

  std::string load() {
    return out_.fragment([&] {
      out_.across({along_, "width"}, [&] { out_.line("square[l] = {};", out_.at(output_)); });
    });
  }
  std::string store() {
    return out_.fragment([&] {
      out_.across({across_, "height"}, [&] {
        out_.define(output_, "square[l]");
        out_.store(output_);
      });
    });
  }
  Emitter& out() { return out_; }
  const Size& outer() const { return outer_; }

 private:
  Index point(const Shape& domain, Run along, Run across) {
    Shape rest = domain;
    for (size_t axis = 0; axis < rest.size(); ++axis)
      if (along.has(axis) || across.has(axis)) rest[axis] = 1;
    outer_ = product(rest);
    Index index = unflatten(Size::index("outer", outer_), rest);
    std::ranges::copy(unflatten(along_, along.of(domain)), &index[along.first]);
    std::ranges::copy(unflatten(across_, across.of(domain)), &index[across.first]);
    return index;
  }

  Value output_;
  Size along_, across_, outer_;
  Emitter out_;
};

/// The longest that `suits`, and that has enough elements to be worth a vector.
template <class Suits>
std::optional<Run> find_run(const Shape& domain, Suits suits) {
  for (size_t count = domain.size() - 1; count > 0; --count)
    for (size_t first = 0; first + count <= domain.size(); ++first) {
      const Run run{first, count};
      const Size length = product(run.of(domain));
      if (domain[first] != 1 && (!length.is_constant() || length.constant() >= 8) && suits(run))
        return run;
    }
  return std::nullopt;
}

}  // namespace

std::optional<Recipe> generate_transposing(const Region& region, const Target& target) {
  const Shape& domain = region.domain;
  const Size count = product(domain);
  if (region.anchor->is(Op::Kind::reduce) || region.outputs.size() != 1 || domain.size() < 2 ||
      region.outputs[0].dtype() != DType::f32 || (count.is_constant() && count.constant() < 1024))
    return std::nullopt;
  const std::optional<Run> across = find_run(domain, [&](Run run) {
    Squares trial(region, target, {}, run);
    trial.store();
    return trial.out().scattered() == 0;
  });
  if (!across) return std::nullopt;
  const std::optional<Run> along = find_run(domain, [&](Run run) {
    if (run.has(across->first) || across->has(run.first)) return false;
    Squares trial(region, target, run, *across);
    trial.load();
    return trial.out().scattered() == 0;
  });
  if (!along) return std::nullopt;

  Squares squares(region, target, *along, *across);
  Emitter& out = squares.out();
  return out.finish(pattern,
                    {{"strip", strip},
                     {"outer", out.invariant(squares.outer())},
                     {"along", out.invariant(product(along->of(domain)))},
                     {"across", out.invariant(product(across->of(domain)))},
                     {"load", squares.load()},
                     {"store", squares.store()}},
                    floor_div(count, grain) + 1);
}

}  // namespace graft::simd
