// Attention in one kernel, for heads of a fixed size. It computes in f32.
#include "ops/attention.h"

#include <algorithm>

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "codegen/simd/scalars.h"
#include "ops/check.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "attention.c.inc"
    ;

constexpr int64_t largest_head = 1024;
/// A block of keys, their scores and a block of queries fit in 32 KiB together, for a usual head.
constexpr int64_t block_keys = 64;
constexpr int64_t most_task_queries = 128;

bool is_small_head(const Node& node) {
  auto fits = [](const Size& size) {
    return size.is_constant() && size.constant() >= 1 && size.constant() <= largest_head;
  };
  return node.is(Attention::op) && node.type().dtype != DType::f64 &&
         fits(node.operands[0].dim(-1)) && fits(node.type().dim(-1));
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

Kernel generate_attention(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<Attention>();
  const Shape& shape = node.type().shape;
  const auto heads = std::span(shape).first(shape.size() - 2);
  const Size& queries = node.type().dim(-2);
  const Size& keys = node.operands[1].dim(-2);
  const int64_t depth = node.operands[0].dim(-1).constant();
  const int64_t width = shape.back().constant();
  const int64_t vectors = queries.is_constant() && queries.constant() <= target.lanes ? 1 : 2;

  const Size query = Size::index("query", queries);
  const Size column = Size::index("column", width);
  auto in_head = [&](const Size& i, const Size& j) {
    Index index = unflatten(Size::index("head", product(heads)), heads);
    index.insert(index.end(), {i, j});
    return index;
  };
  Emitter out(region, target, in_head(query, column));

  Holes holes;
  const std::string find_operands = out.fragment([&] {
    const std::array names = {"q", "k", "values"};
    for (size_t i = 0; i < names.size(); ++i) {
      const Value operand = node.operands[i];
      auto row = [&](int64_t r) {
        return out.address(operand, broadcast_index(operand.shape(), in_head(r, 0)));
      };
      out.line("const T* const {} = {};", names[i], out.pointer(row(0)));
      holes.emplace(sformat("{}_stride", names[i][0]),
                    out.invariant(row(1).offset - row(0).offset));
    }
  });
  const std::string scale = literal(tensor_of(DType::f32, {}, {how.scale}));
  const std::string mask = out.fragment([&] {
    out.across({query, "active"}, [&] {
      auto at = [&](Value value) {
        return out.at(value,
                      broadcast_index(value.shape(), in_head(query, Size::index("key", keys))));
      };
      const std::string bias = at(node.operands[3]);
      out.line("return gk_select({}, score * {}, {}) + {};", at(node.operands[4]), scale,
               literal(tensor_of(DType::f32, {}, {how.fill})), bias);
    });
  });
  const bool masks_keys = std::ranges::any_of(std::span(node.operands).subspan(3), [](Value each) {
    return each.rank() > 0 && each.dim(-1) != 1;
  });

  const int64_t block = vectors * target.lanes;
  const int64_t blocks = blocks_in_task(product(heads), queries, block, target.workers);
  const int64_t head = round_up(depth, target.lanes) + round_up(width, target.lanes);
  const int64_t scratch_bytes = 4 * (block_keys * (head + block) + blocks * (head + 3) * block);
  holes.insert(
      {{"T", stored_type(node.type().dtype)},
       {"widened", from_stored(node.type().dtype, "stored")},
       {"vectors", vectors},
       {"blocks", blocks},
       {"block", block_keys},
       {"scratch_bytes", scratch_bytes},
       {"heads", out.invariant(product(heads))},
       {"scale", scale + "[0]"},
       {"may_skip", masks_keys ? 1 : 0},
       {"tile_rows", std::clamp<int64_t>((target.registers - vectors - 1) / vectors, 1, 8)},
       {"depth", depth},
       {"width", width},
       {"queries", out.invariant(queries)},
       {"keys", out.invariant(keys)},
       {"zero_nan", how.zero_nan},
       {"find_operands", find_operands},
       {"mask", mask},
       {"epilogue", out.epilogue({column, "active"}, "square[query - top]")}});
  return out.finish(pattern, std::move(holes), product(heads) * ceil_div(queries, blocks * block),
                    scratch_bytes);
}

}  // namespace

const Anchor attention_anchor = {is_small_head, attention_terms, generate_attention};

}  // namespace graft::simd
