// Kernels with no anchor but reductions: a nest of loops, one of them over vectors.
#include <algorithm>
#include <cmath>

#include "codegen/scalars.h"
#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "loops.c.inc"
    ;

/// The elements in a task: a few microseconds of work.
constexpr int64_t grain = 8192;
/// A long vector loop is cut into rows of this length, so that threads can share it.
constexpr int64_t longest_row = 2048;
/// The same where each element stands for a long reduction, as a channel of an instance norm does.
constexpr int64_t longest_deep_row = 64;

/// Which loop walks which axes of the domain. Each list is outermost first.
struct Nest {
  Ints rows;     ///< Shared among tasks.
  Ints reduced;  ///< Scalar loops within a row.
  Ints vector;   ///< Walked as one flat axis.
  bool vector_is_reduced = false;
};

class Loops {
 public:
  Loops(const Region& region, const Target& target, Nest nest)
      : region_(region),
        nest_(std::move(nest)),
        width_(target.lanes),
        length_(product(pick(region.domain, nest_.vector))),
        cut_(is_deep() ? round_up(longest_deep_row, width_) : longest_row),
        cuts_(nest_.vector_is_reduced ? 1 : ceil_div(length_, cut_)),
        rows_(product(pick(region.domain, nest_.rows)) * cuts_),
        row_(Size::index("row", rows_)),
        column_(nest_.vector.empty() ? Size(0) : Size::index("column", length_)),
        out_(region, target, point()) {}

  Recipe write() {
    const std::string row = out_.fragment([&] {
      if (nest_.vector_is_reduced) return write_row();
      vector_loop([&] { write_row(); });
    });
    // A reduction over nothing still has results to write.
    const Size elements = product(pick(region_.domain, nest_.rows)) * length_ *
                          product(pick(region_.domain, nest_.reduced));
    return out_.finish(pattern, {{"rows", out_.invariant(rows_)}, {"row", row}},
                       is_deep() ? rows_ : floor_div(elements, grain) + 1);
  }

  /// After `write`: the time for each element, where a plain vector op takes 1.
  double cost() const {
    // A size that varies is usually a length, and long enough to fill a few vectors.
    const auto length = static_cast<double>(length_.evaluate(Ints(most_symbols(), 40)));
    const double vectors = std::ceil(length / width_);
    const double work = static_cast<double>(region_.nodes.size() + region_.inputs.size()) + 1;
    return (vectors * (work + (out_.scattered() > 0 ? 8 : 0)) + 4) / std::max(length, 1.0) +
           out_.scattered();
  }
  bool scatters() const { return out_.scattered() > 0; }
  bool is_ideal() const { return cost() < 1 && out_.scattered() == 0 && fills_vectors(); }

 private:
  size_t most_symbols() const { return region_.anchor->graph->symbols().hints().size(); }
  bool is_deep() const {
    const Size depth = product(pick(region_.domain, nest_.reduced));
    return !nest_.vector_is_reduced && !nest_.vector.empty() &&
           (!depth.is_constant() || depth.constant() >= grain / longest_deep_row);
  }
  bool fills_vectors() const { return floor_mod(length_, width_) == 0; }

  Index point() const {
    Index index = loop_index(region_.domain, "r");
    const Size whole = Size::index("whole", product(pick(region_.domain, nest_.rows)));
    spread_over(index, region_.domain, nest_.rows, cuts_ == 1 ? row_ : whole);
    spread_over(index, region_.domain, nest_.vector, column_);
    return index;
  }

  std::string active() const { return fills_vectors() ? "LANES" : "active"; }

  void vector_loop(const std::function<void()>& body) {
    if (nest_.vector.empty()) return body();
    std::string start = "0";
    std::string end = out_.invariant(length_);
    if (cuts_ != 1) {
      out_.line("const i64 whole = row / {0}, start = row % {0} * {1};", out_.invariant(cuts_),
                cut_);
      start = "start";
      end = out_.let("i64", sformat("gk_least({}, start + {})", end, cut_));
    }
    out_.block(sformat("for (i64 column = {}; column < {}; column += LANES)", start, end), [&] {
      if (!fills_vectors()) out_.line("const int active = gk_least(LANES, {} - column);", end);
      out_.across({column_, active()}, body);
    });
  }

  /// Visits every element of a row.
  void reduced_loops(const std::function<void()>& body, size_t depth = 0) {
    if (depth == nest_.reduced.size()) return nest_.vector_is_reduced ? vector_loop(body) : body();
    const int64_t axis = nest_.reduced[depth];
    const Size& size = region_.domain[axis];
    const bool window = !nest_.vector_is_reduced && nest_.reduced.size() <= 2 &&
                        size.is_constant() && size.constant() <= 3;
    out_.block(sformat("{0}for (i64 r{1} = 0; r{1} < {2}; ++r{1})", window ? "GK_UNROLL " : "",
                       axis, out_.invariant(size)),
               [&] { reduced_loops(body, depth + 1); });
  }

  void write_reduction(const Node& node) {
    const Reducer& reducer = *node.op->reducer;
    const DType dtype = node.type().dtype;
    // An f32 running sum loses a digit for each tenfold of its length.
    const Size steps = product(pick(region_.domain, nest_.reduced)) *
                       (nest_.vector_is_reduced ? ceil_div(length_, width_) : 1);
    const bool is_long = !steps.is_constant() || steps.constant() > 1024;
    const DType wide =
        dtype == DType::f32 && node.is(op::reduce_sum) && is_long ? DType::f64 : dtype;
    const std::string type = "v" + register_type(wide);

    const std::string identity = out_.let(type, literal(tensor_of(wide, {}, {reducer.identity})));
    const std::string total = out_.fresh("total");
    auto combine = [&](const std::string& part) {
      out_.line("{} = {};", total, applied(reducer.combine, wide, {total, part}));
    };
    out_.line("{} {} = {};", type, total, identity);
    reduced_loops([&] {
      std::string part = out_.at(node.operands[0], point());
      if (wide != dtype) part = out_.let(type, converted(part, dtype, wide));
      if (nest_.vector_is_reduced && !fills_vectors())
        part = out_.let(type, sformat("gk_first(active, {}, {})", part, identity));
      combine(part);
    });
    for (int half = width_ / 2; nest_.vector_is_reduced && half > 0; half /= 2)
      combine(out_.let(type, sformat("gk_each({}, {}[l ^ {}])", register_type(wide), total, half)));
    out_.define(node, wide == dtype ? total : converted(total, wide, dtype));
  }

  bool varies_in_row(Value value) const {
    Index variables = pick(loop_index(region_.domain, "r"), nest_.reduced);
    if (nest_.vector_is_reduced) variables.push_back(column_);
    return std::ranges::any_of(variables, [&](const Size& variable) {
      return std::ranges::any_of(out_.index_of(value),
                                 [&](const Size& i) { return i.mentions(variable); });
    });
  }

  /// One pass for each reduction, and a last that stores. Each recomputes the elements it needs.
  void write_row() {
    for (const Node* node : region_.nodes) {
      if (node->is(Op::Kind::reduce)) write_reduction(*node);
      if (region_.spine.contains(node->id) && !varies_in_row(*node)) out_.at(*node);
    }
    Values elements;
    for (const Value output : region_.outputs)
      varies_in_row(output) ? elements.push_back(output) : out_.store(output);
    if (elements.empty()) return;
    reduced_loops([&] {
      for (const Value output : elements) out_.store(output);
    });
  }

  const Region& region_;
  Nest nest_;
  int width_;
  Size length_;
  int64_t cut_;
  Size cuts_, rows_, row_, column_;
  Emitter out_;
};

/// The vectors may run along the innermost axes, taken together, or along one further out.
std::vector<Nest> candidates(const Region& region) {
  const Node& anchor = *region.anchor;
  const bool reduces = anchor.is(Op::Kind::reduce);
  const Ints reduced = reduces ? anchor.as<Reduce>().axes : Ints();
  auto is_reduced = [&](int64_t axis) { return std::ranges::binary_search(reduced, axis); };
  const Type& walked = reduces ? anchor.operands[0].type() : anchor.type();
  Ints axes = walked.layout.order(walked.rank());
  std::erase_if(axes, [&](int64_t axis) { return region.domain[axis] == 1; });

  std::vector<Nest> nests;
  auto add = [&](const Ints& vector) {
    Nest& nest = nests.emplace_back(Nest{.vector = vector});
    nest.vector_is_reduced = !vector.empty() && is_reduced(vector[0]);
    for (const int64_t axis : axes)
      if (std::ranges::count(vector, axis) == 0)
        (is_reduced(axis) ? nest.reduced : nest.rows).push_back(axis);
  };
  for (auto first = axes.rbegin();
       first != axes.rend() && is_reduced(*first) == is_reduced(axes.back()); ++first)
    add({first.base() - 1, axes.end()});
  for (size_t i = 0; i + 1 < axes.size(); ++i) add({axes[i]});
  if (nests.empty()) add({});
  return nests;
}

Recipe generate_loops(const Region& region, const Target& target) {
  Recipe best;
  double least = HUGE_VAL;
  bool scatters = false;
  for (const Nest& nest : candidates(region)) {
    Loops loops(region, target, nest);
    Recipe kernel = loops.write();
    // The earlier candidates walk memory in order, which the cost does not see.
    if (loops.cost() < 0.8 * least) {
      least = loops.cost();
      best = std::move(kernel);
      scatters = loops.scatters();
      if (loops.is_ideal()) break;
    }
  }
  return scatters ? generate_transposing(region, target).value_or(best) : best;
}

}  // namespace

const Anchor loops_anchor = {is_loop_body, [](const Node&, const Target&) { return Terms(); },
                             generate_loops};

}  // namespace graft::simd
