// Counting the n-grams of a sequence of tokens.
#include <algorithm>

#include "import/onnx/ops/common.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::onnx {
namespace {

/// How often each of `grams`, [G, n], occurs in each row of `tokens`, with `gap` between its parts.
Value occurrences(Value tokens, Value grams, int64_t gap) {
  const int64_t length = grams.dim(1).constant();
  if (tokens.graph().symbols().less(tokens.dim(1), Size(length - 1) * gap + 1))
    return broadcast(scalar(tokens.graph(), DType::f32, 0), {tokens.dim(0), grams.dim(0)});
  const Value seen = unsqueeze(windows(tokens, {length}, {1}, {gap}), {2});
  return squeeze(sum(min(cast(equal(seen, grams), DType::f32), {3}), {1}), {1, 3});
}

Value count_grams(Call& c) {
  Graph& graph = c.graph();
  if (c.has("pool_strings")) throw unsupported("a pool of strings");
  if (c[0].rank() != 1 && c[0].rank() != 2)
    throw bad_input("it needs 1 or 2 axes, but gets {}", c[0].type());
  const Value tokens = cast(c[0].rank() == 1 ? unsqueeze(c[0], {0}) : c[0], DType::i64);
  const Value pool = graph.constant(c.tensor("pool_int64s"));
  const Ints places = c.integers("ngram_indexes");
  Ints starts = c.integers("ngram_counts");
  if (starts.empty() || places.empty() || pool.rank() != 1) throw bad_input("it has no n-grams");
  starts.push_back(pool.dim(0).constant());
  const int64_t shortest = c.integer("min_gram_length"), longest = c.integer("max_gram_length");
  const int64_t skips = c.integer("max_skip_count");
  check::unrollable(std::min(skips, c.symbols().hint(tokens.dim(1))), "skips");

  Values counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const Size size = Size(starts[n]) - starts[n - 1];
    const Value grams = reshape(slice(pool, 0, starts[n - 1], size), {floor_div(size, n), n});
    Value total = broadcast(scalar(graph, DType::f32, 0), {tokens.dim(0), grams.dim(0)});
    for (int64_t skip = 0; n >= shortest && n <= longest && skip <= (n > 1 ? skips : 0) &&
                           c.symbols().less(skip, tokens.dim(1));
         ++skip)
      total = total + occurrences(tokens, grams, skip + 1);
    counts.push_back(total);
  }

  Value scores = concat(counts, 1);
  const std::string_view mode = c.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") scores = minimum(scores, 1);
  c.ignore("weights");
  if (mode != "TF" && c.has("weights")) scores = scores * graph.constant(c.tensor("weights"));
  const Value zeros =
      broadcast(scalar_like(scores, 0), {tokens.dim(0), Size(std::ranges::max(places)) + 1});
  const Value y =
      scatter(zeros, unsqueeze(graph.constant(c.tensor("ngram_indexes")), {0}), scores, 1, "add");
  return c[0].rank() == 1 ? squeeze(y, {0}) : y;
}

constexpr Translator table[] = {
    {"TfIdfVectorizer", count_grams},
};

}  // namespace

Translators text_ops() { return table; }

}  // namespace graft::onnx
