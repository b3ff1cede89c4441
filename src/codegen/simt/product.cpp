// Matmul and convolution: in tiles, or directly where a tile would hold little or not be of floats.
#include <numeric>

#include "codegen/scalars.h"
#include "codegen/simt/anchors.h"
#include "codegen/simt/emitter.h"
#include "codegen/simt/tiling.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/widening.h"

namespace graft::simt {
namespace {

constexpr std::string_view tile_pattern =
#include "group_product.c.inc"
    ;
constexpr std::string_view alone_pattern =
#include "group_product_alone.c.inc"
    ;
constexpr std::string_view together_pattern =
#include "group_product_together.c.inc"
    ;

/// A convolution over so few channels reads them in any layout: it is usually that of an input.
constexpr int64_t few_channels = 4;

bool is_matmul(const Node& node) { return node.is(MatMul::op) || node.is(op::widening_matmul); }

bool is_product(const Node& node) { return node.is(Op::Kind::contraction) || is_widening(node); }

Terms product_terms(const Node& node, const Target& target) {
  if (is_matmul(node)) return any_views(node, target);
  const int rank = node.type().rank();
  const Layout pixels = Layout::with_innermost(1, rank);
  Ints weights(rank);
  std::iota(weights.begin(), weights.end(), 2);
  weights.end()[-2] = 1, weights.back() = 0;
  Terms terms{{{pixels, true}, {Layout(weights)}}, {pixels}};
  if ((few_channels - node.operands[0].dim(1)).never_negative()) terms.operands[0].layout = {};
  return terms;
}

/// Either op as `batches` products of [rows, depth] by [depth, columns].
class Product {
 public:
  explicit Product(const Node& node) : node_(node), shape_(node.type().shape) {
    const Value right = node.operands[1];
    Ints axes(shape_.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (is_matmul(node)) {
      // Axes along which the right operand does not change only add rows.
      auto first_row = axes.end() - 2;
      for (int back = 3;
           first_row != axes.begin() && (back > right.rank() || right.dim(-back) == 1); ++back)
        --first_row;
      batch_axes_ = {axes.begin(), first_row}, row_axes_ = {first_row, axes.end() - 1};
      batches = product(pick(shape_, batch_axes_));
      columns = shape_.back(), depth = right.dim(-2);
    } else {
      axes.erase(axes.begin() + 1);
      row_axes_ = axes;
      batches = node.as<Conv>().groups;
      columns = floor_div(shape_[1], batches), depth = product(std::span(right.shape()).subspan(1));
    }
    rows = product(pick(shape_, row_axes_));
  }

  Index result(const Size& row, const Size& column) const {
    const Size batch = Size::index("batch", batches);
    Index index(shape_.size(), 0);
    spread_over(index, shape_, row_axes_, row);
    if (!is_matmul(node_)) return index[1] = batch * columns + column, index;
    spread_over(index, shape_, batch_axes_, batch);
    return index.back() = column, index;
  }

  /// An element of an operand. It counts as zero if a size in `inside` is negative.
  struct Factor {
    Value value;
    Index index;
    std::vector<Size> inside;
  };

  /// The factors of term `k` of an element of the result.
  Factor left(Index index, const Size& k) const {
    const Value x = node_.operands[0];
    if (is_matmul(node_)) return index.back() = k, Factor{x, broadcast_index(x.shape(), index)};
    const auto conv = node_.as<Conv>();
    const Index tap = right(index, k).index;
    Factor factor{x, {index[0], floor_div(index[1], columns) * node_.operands[1].dim(1) + tap[1]}};
    if (batches == 1) factor.index[1] = tap[1];
    for (size_t i = 0; i < conv.strides.size(); ++i) {
      const Size at =
          index[i + 2] * conv.strides[i] + tap[i + 2] * conv.dilations[i] - conv.before[i];
      factor.index.push_back(at);
      if (conv.before[i] != 0) factor.inside.push_back(at);
      if (conv.after[i] != 0) factor.inside.push_back(x.shape()[i + 2] - 1 - at);
    }
    return factor;
  }

  Factor right(Index index, const Size& k) const {
    const Value w = node_.operands[1];
    if (is_matmul(node_)) return index.end()[-2] = k, Factor{w, broadcast_index(w.shape(), index)};
    Ints taps = row_axes_;  // The window's axes, and then the channels.
    taps.erase(taps.begin());
    taps.push_back(1);
    index[0] = index[1];
    spread_over(index, w.shape(), taps, k);
    return {w, index};
  }

  Size batches, rows, columns, depth;

 private:
  const Node& node_;
  Shape shape_;
  Ints batch_axes_, row_axes_;
};

/// Writes `body` for each element of a run for which no size in `inside` is negative. A sign that
/// the whole run shares is tested once, which leaves its loads side by side.
void each_inside(Emitter& out, const Runs& runs, const std::vector<Size>& inside,
                 const std::function<void()>& body, const Values& stored = {}) {
  std::vector<Size> whole, single;
  for (const Size& size : inside) {
    const Size coarse = floor_div(size, runs.size);
    if (runs.size == 1 || !size.mentions(runs.lane)) {
      whole.push_back(size);
    } else {
      coarse.mentions(runs.lane) ? single.push_back(size) : whole.push_back(coarse);
    }
  }
  std::erase_if(single, [](const Size& size) { return size.never_negative(); });
  out.unless_negative(whole, [&] {
    out.each_in(
        runs, [&] { out.unless_negative(single, body); }, single.empty() ? stored : Values());
  });
}

Recipe generate_direct(const Region& region, const Product& p, const Target& target) {
  const DType dtype = region.anchor->type().dtype;
  const Each each(region.anchor->type(), target);
  Emitter out(region, each.point);
  const Size k = Size::index("k", p.depth);
  const Product::Factor left = p.left(each.point, k), right = p.right(each.point, k);
  const auto read = [&](const Product::Factor& x) {
    return out.let(vector_type(dtype), out.at(x.value, x.index));
  };
  return each.finish(out, [&] {
    out.line("{} total[{}] = {{0}};", register_type(dtype), each.runs.size);
    out.block(sformat("for (i64 k = 0; k < {}; ++k)", out.invariant(p.depth)), [&] {
      out.line("{} x[{}] = {{0}};", register_type(dtype), each.runs.size);
      each_inside(out, each.runs, left.inside, [&] { out.line("x[l] = {};", read(left)); });
      out.each_in(each.runs, [&] {
        const std::string term = applied(op::mul, dtype, {"x[l]", read(right)});
        out.line("total[l] = {};", applied(op::add, dtype, {"total[l]", "(" + term + ")"}));
      });
    });
    out.each_in(
        each.runs, [&] { out.epilogue("total[l]"); }, region.outputs);
  });
}

Recipe generate_tiled(const Region& region, const Product& p, const Target& target) {
  Extents extents{p.batches, p.rows, p.columns, p.depth};
  if (!is_matmul(*region.anchor)) extents.usual_rows = 1024;  // Pixels outnumber tokens.
  const Tiling t = choose_tiling(extents, target);
  const Runs results("run", p.columns, target.run);
  Emitter out(region, p.result(Size::index("row", p.rows), results.position));
  Holes holes = {{"part_rows", t.rows},
                 {"part_vectors", t.vectors},
                 {"down", t.down},
                 {"across", t.across},
                 {"stage", t.stage},
                 {"rows", out.invariant(p.rows)},
                 {"columns", out.invariant(p.columns)},
                 {"depth", out.invariant(p.depth)}};

  // `factor` gives an operand's element from its row or column, and its depth.
  const auto fetch = [&](const std::string& side, const Size& breadth, bool may_be_broad,
                         const std::function<Product::Factor(const Size&, const Size&)>& factor) {
    const Size k = Size::index("k", p.depth), broad = Size::index("broad", breadth);
    const Product::Factor any = factor(broad, k);
    const Size offset = out.address(any.value, any.index).offset;
    const bool is_deep =
        !may_be_broad || broad.is_constant() || stride_along(offset, broad) != Size(1);
    const Size length = is_deep ? p.depth : breadth;
    const Size line = Size::index("line", is_deep ? breadth : p.depth);
    const Runs runs("run", length, target.run);
    Product::Factor x = is_deep ? factor(line, runs.position) : factor(runs.position, line);
    x.inside.push_back(length - 1 - runs.position);
    holes.emplace(side + "_is_deep", is_deep ? 1 : 0);
    holes.emplace("fetch_" + side, out.fragment([&] {
      each_inside(out, runs, x.inside,
                  [&] { out.line("x.lane[l] = {};", out.at(x.value, x.index)); });
    }));
  };
  fetch("left", p.rows, t.height() % target.run == 0,
        [&](const Size& row, const Size& k) { return p.left(p.result(row, 0), k); });
  fetch("right", p.columns, true,
        [&](const Size& column, const Size& k) { return p.right(p.result(0, column), k); });
  holes.emplace("epilogue", out.fragment([&] {
    each_inside(
        out, results, {p.columns - 1 - results.position}, [&] { out.epilogue("sums.lane[l]"); },
        region.outputs);
  }));
  std::string pattern(tile_pattern);
  pattern += t.is_shared ? together_pattern : alone_pattern;
  const Size tiles = p.batches * ceil_div(p.rows, t.height()) * ceil_div(p.columns, t.width());
  return out.finish(pattern, std::move(holes), tiles, t.items());
}

Recipe generate_product(const Region& region, const Target& target) {
  const Product p(*region.anchor);
  // From five columns on, a tile pays even if most of its lanes are idle.
  const bool is_narrow = (std::min(target.run / 2, 4) - p.columns).never_negative();
  return register_type(region.anchor->type().dtype) != "f32" || is_narrow
             ? generate_direct(region, p, target)
             : generate_tiled(region, p, target);
}

}  // namespace

const Anchor product_anchor = {is_product, product_terms, generate_product};

}  // namespace graft::simt
