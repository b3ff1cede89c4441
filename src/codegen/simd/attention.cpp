// Attention and its gradient, each in one kernel, for heads of a fixed size. They compute in f32.
#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "codegen/scalars.h"
#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "ops/check.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "attention.c.inc"
    ;
constexpr std::string_view gradient_pattern =
#include "attention_gradient.c.inc"
    ;

constexpr int64_t largest_head = 1024;
/// A block of keys, their scores and a block of queries fit in 32 KiB together, for a usual head.
constexpr int64_t block_keys = 64;
constexpr int64_t most_task_queries = 128;
/// The gradient keeps the weights of so many keys, in the second cache.
constexpr int64_t held_keys = 512;

bool has_small_heads(const Node& node) {
  auto fits = [](const Size& size) {
    return size.is_constant() && size.constant() >= 1 && size.constant() <= largest_head;
  };
  return fits(node.operands[0].dim(-1)) && fits(node.operands[2].dim(-1));
}

bool is_usual(const Node& node) {
  return node.is(Attention::op) && node.type().dtype != DType::f64 && has_small_heads(node);
}

Terms attention_terms(const Node& node, const Target& /*target*/) {
  Terms terms{std::vector<Terms::Operand>(3, {Layout(), true}), {Layout()}};
  for (const Value mask : {node.operands[3], node.operands[4]}) {
    Terms::Operand& operand = terms.operands.emplace_back(Terms::Operand{.strided = true});
    if (mask.rank() >= 2 && mask.dim(-2) != 1)
      operand.layout = Layout::with_innermost(mask.rank() - 2, mask.rank());
  }
  return terms;
}

/// Each task fetches its head's keys and values anew, so there are only enough to share evenly.
int64_t blocks_in_task(const Size& heads, const Size& queries, int64_t block, int workers) {
  int64_t blocks = std::max<int64_t>(most_task_queries / block, 1);
  if (!heads.is_constant()) return blocks;
  const auto is_even = [&] {
    const int64_t count = queries.is_constant() ? queries.constant() : most_task_queries;
    const int64_t tasks = heads.constant() * ceil_div(count, blocks * block);
    return tasks % workers == 0 || tasks >= 8 * int64_t{workers};
  };
  while (blocks > 1 && !is_even()) blocks /= 2;
  return blocks;
}

/// What the kernels of attention and of its gradient have in common.
struct Heads {
  Heads(const Region& region, const Target& target)
      : node(*region.anchor),
        how(node.as<Attention>()),
        shape(node.type().shape.begin(), node.type().shape.end() - 2),
        queries(node.type().dim(-2)),
        depth(node.operands[0].dim(-1).constant()),
        width(node.operands[2].dim(-1).constant()),
        vectors(queries.is_constant() && queries.constant() <= target.lanes ? 1 : 2),
        query(Size::index("query", queries)),
        column(Size::index("column", width)),
        out(region, target, at(query, column)) {
    const Size& keys = node.operands[1].dim(-2);
    const std::string scale = literal(tensor_of(DType::f32, {}, {how.scale}));
    const std::string mask = out.fragment([&] {
      out.across({query, "active"}, [&] {
        const auto read = [&](Value x) {
          return out.at(x, broadcast_index(x.shape(), at(query, Size::index("key", keys))));
        };
        const std::string bias = read(node.operands[3]);
        out.line("return gk_select({}, score * {}, {}) + {};", read(node.operands[4]), scale,
                 literal(tensor_of(DType::f32, {}, {how.fill})), bias);
      });
    });
    holes = {{"vectors", vectors},
             {"tile_rows", std::clamp<int64_t>((target.registers - vectors - 1) / vectors, 1, 8)},
             {"depth", depth},
             {"width", width},
             {"queries", out.invariant(queries)},
             {"keys", out.invariant(keys)},
             {"scale", scale + "[0]"},
             {"zero_nan", how.zero_nan},
             {"mask", mask}};
  }

  Index at(const Size& row, const Size& place) const {
    Index index = unflatten(Size::index("head", product(shape)), shape);
    index.insert(index.end(), {row, place});
    return index;
  }

  /// Declares where an operand's or a result's head starts, and fills the hole of its stride.
  void find(const std::string& name, Value x) {
    const bool is_result = &x.node() == &node;
    const auto row = [&](int64_t r) {
      const Index index = broadcast_index(x.shape(), at(r, 0));
      return is_result ? Address{x, x.type().offset(index)} : out.address(x, index);
    };
    out.line("{}{}* const {} = {};", is_result ? "" : "const ", stored_type(x.dtype()), name,
             out.pointer(row(0)));
    holes.emplace(name + "_stride", out.invariant(row(1).offset - row(0).offset));
  }

  void find_all(const std::vector<std::pair<std::string, Value>>& tensors) {
    holes.emplace("find_operands", out.fragment([&] {
      for (const auto& [name, x] : tensors) find(name, x);
    }));
  }

  const Node& node;
  Attention how;
  Shape shape;
  Size queries;
  int64_t depth, width, vectors;
  Size query, column;
  Emitter out;
  Holes holes;
};

Recipe generate_attention(const Region& region, const Target& target) {
  Heads heads(region, target);
  const Values& operands = heads.node.operands;
  const DType dtype = heads.node.type().dtype;
  heads.find_all({{"q", operands[0]}, {"k", operands[1]}, {"values", operands[2]}});
  const bool masks_keys = std::ranges::any_of(std::span(operands).subspan(3), [](Value each) {
    return each.rank() > 0 && each.dim(-1) != 1;
  });

  const Size count = product(heads.shape);
  const int64_t block = heads.vectors * target.lanes;
  const int64_t blocks = blocks_in_task(count, heads.queries, block, target.workers);
  const int64_t head = round_up(heads.depth, target.lanes) + round_up(heads.width, target.lanes);
  const int64_t scratch_bytes = 4 * (block_keys * (head + block) + blocks * (head + 3) * block);
  heads.holes.insert(
      {{"T", stored_type(dtype)},
       {"widened", from_stored(dtype, "stored")},
       {"blocks", blocks},
       {"block", block_keys},
       {"scratch_bytes", scratch_bytes},
       {"heads", heads.out.invariant(count)},
       {"may_skip", masks_keys ? 1 : 0},
       {"epilogue", heads.out.epilogue({heads.column, "active"}, "square[query - top]")}});
  return heads.out.finish(pattern, heads.holes, count * ceil_div(heads.queries, blocks * block),
                          scratch_bytes);
}

/// The kernel leaves it to the weights to be 0 where a key is masked.
bool is_usual_gradient(const Node& node) {
  return node.is(attention_gradient) && has_small_heads(node) && node.type().dtype == DType::f32 &&
         node.as<Attention>().fill == -HUGE_VAL;
}

Terms gradient_terms(const Node& node, const Target& target) {
  Terms terms = attention_terms(node, target);
  terms.operands.resize(node.operands.size(), terms.operands[0]);
  // The heads were nearly always cut from the rows of one matrix, and are joined again.
  terms.results.assign(3, node.type().rank() == 4 ? Layout({0, 2, 1, 3}) : Layout());
  return terms;
}

Recipe generate_gradient(const Region& region, const Target& target) {
  Heads heads(region, target);
  const Values &operands = heads.node.operands, results = heads.node.results();
  heads.find_all({{"q", operands[0]},
                  {"k", operands[1]},
                  {"values", operands[2]},
                  {"y", operands[5]},
                  {"dy", operands[6]},
                  {"dq", results[0]},
                  {"dk", results[1]},
                  {"dv", results[2]}});
  const int64_t block = heads.vectors * target.lanes;
  const int64_t head = round_up(std::max(heads.depth, heads.width), block);
  const int64_t scratch_bytes = 4 * block * (5 * head + 2 * held_keys);
  heads.holes.insert({{"block", held_keys}, {"scratch_bytes", scratch_bytes}});
  return heads.out.finish(gradient_pattern, heads.holes, product(heads.shape), scratch_bytes);
}

}  // namespace

const Anchor attention_anchor = {is_usual, attention_terms, generate_attention};
const Anchor attention_gradient_anchor = {is_usual_gradient, gradient_terms, generate_gradient};

}  // namespace graft::simd
