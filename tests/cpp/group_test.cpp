// A small case of each template for work-groups, with ragged sizes. They also run under Oclgrind.
#include <cmath>
#include <numeric>

#include "codegen/simt/tiling.h"
#include "ops/attention.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/paged.h"
#include "ops/reduce.h"
#include "ops/serial.h"
#include "support.h"

namespace graft::test {
namespace {

class Templates : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "opencl_gpu" && seed_count(0) == 0)
      GTEST_SKIP() << "cuda has this shape, and PoCL is slow: it is left to `make test-all`";
    if (const std::string reason = absence(group_device(GetParam())); !reason.empty())
      GTEST_SKIP() << reason;
  }

  Value input(Shape shape, DType dtype = DType::f32) {
    return graph_.input(sformat("x{}", graph_.inputs().size()), {dtype, std::move(shape)});
  }
  Size varying(int64_t hint) { return graph_.symbols().fresh(hint); }

  void check(const Values& results) {
    for (const Value result : results) graph_.outputs.push_back({"y", result});
    EXPECT_TRUE(matches_reference(graph_, group_device(GetParam())));
  }

 private:
  Graph graph_;
};

TEST_P(Templates, Elementwise) {
  check({exp(take(input({4, 24}), input({varying(45)}, DType::i64), 0)) + input({24})});
}

TEST_P(Templates, Reductions) {
  check({softmax(input({varying(5), 136}), -1), max(input({varying(70), 37}), {0})});
}

TEST_P(Templates, TiledProducts) {
  check({matmul(input({varying(67), 37}), input({37, 70})) + input({70}),
         matmul(swap_axes(input({20, 12}), 0, 1), swap_axes(input({9, 20}), 0, 1)),
         conv(input({1, 8, 5, 6}), input({12, 8, 3, 3}), {{1, 2}, {1, 1}, {1, 1}, {1, 1}, 1})});
}

TEST_P(Templates, ProductsWhoseDepthIsShared) {
  check({matmul(input({1, 300}), input({300, 9})), matmul(input({33, 260}), input({260, 36}))});
}

TEST_P(Templates, DirectProduct) {
  check({conv(input({1, 8, 5, 6}), input({8, 1, 3, 3}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 8})});
}

TEST_P(Templates, Attention) {
  const Size queries = varying(35), keys = varying(70);
  check({attention(input({queries, 6}), input({keys, 6}), input({keys, 9}), input({keys}),
                   input({queries, keys}, DType::boolean), {0.125, -HUGE_VAL, 1})});
}

TEST_P(Templates, WholeRunsOfEachWidth) {
  check({input({3, 32}, DType::f64) * input({32}, DType::f64), input({3, 32}) * input({32}),
         input({3, 32}, DType::u8) + input({32}, DType::u8)});
}

TEST_P(Templates, PagedAttention) {
  const Size tokens = varying(3);
  const Value cache = input({4, 16, 2, 8}, DType::f16);
  const Value keys = paged_write(cache, input({tokens, 2, 8}), input({tokens}, DType::i32) * 9);
  check({paged_attention(input({tokens, 6, 8}), keys, cache, input({tokens, 5}, DType::i32) & 3,
                         (input({tokens}, DType::i32) & 3) * 25, input({6, 80}), 0.2)});
}

TEST_P(Templates, Scan) { check({scan(op::add, input({3, varying(70), 3}), 1)}); }

TEST_P(Templates, Sort) { check({sort(input({2, varying(70)}), 1, true, 9)}); }

TEST_P(Templates, Scatter) {
  check({scatter(input({70, 8}), input({30, 8}, DType::i32) * 9, input({30, 8}), 0, "add")});
}

TEST(GroupKernels, HaveLargeTilesForLargeProducts) {
  const Settings chosen = group_device("cuda");
  if (const std::string reason = absence(chosen); !reason.empty()) GTEST_SKIP() << reason;
  const Size batches = 66, rows = 67, columns = 70, depth = 37;
  EXPECT_EQ(simt::choose_tiling({batches, rows, columns, depth}, {.units = 132}).vectors, 2);
  Graph graph;
  const Value a = graph.input("a", {DType::f32, {batches, rows, depth}});
  graph.outputs = {{"y", matmul(a, graph.input("b", {DType::f32, {batches, depth, columns}}))}};
  EXPECT_TRUE(matches_reference(graph, chosen));
}

void check_tiling(int64_t batches, int64_t rows, int64_t columns, const simt::Target& target) {
  SCOPED_TRACE(sformat("{} of {}x{}", batches, rows, columns));
  const simt::Tiling t = simt::choose_tiling({batches, rows, columns, 512}, target);
  EXPECT_LE(std::max(t.stage_bytes(), t.sums_bytes()), target.local_bytes);
  EXPECT_LE(t.items(), target.items());
  EXPECT_EQ(t.stage % (t.slices * t.run), 0);
  EXPECT_GE(t.stage, 8);
  EXPECT_LT(t.height(), 2 * rows);
  EXPECT_LT(t.width(), 2 * columns);
}

TEST(GroupKernels, HaveTilesThatFitAndAreFilled) {
  for (const int run : {2, 4, 8, 16})
    for (const int items : {2, 48, 1024})
      for (int variant = 0; variant < simt::Target::variant_count; ++variant) {
        const int64_t local = simt::least_local_bytes * (run == 16 ? 2 : 1);
        const simt::Target target = simt::varied(
            {.run = run, .units = 132, .most_items = items, .local_bytes = local}, variant);
        for (const int64_t batches : {1, 96})
          for (const int64_t rows : {1, 3, 64, 197, 50000})
            for (const int64_t columns : {9, 32, 64, 50257})
              check_tiling(batches, rows, columns, target);
      }
}

TEST(GroupKernels, KeepTheirTilesWhenTheBatchVaries) {
  const simt::Target target{.units = 132};
  EXPECT_EQ(simt::choose_tiling({1, Size::symbol(0) * 3136, 64, 576}, target).width(),
            simt::choose_tiling({1, 3136, 64, 576}, target).width());
}

TEST(GroupKernels, GiveMostUnitsATileOfASmallProduct) {
  const simt::Target target{.units = 132};
  for (const auto& [rows, columns] : {std::pair{1, 576}, {49, 512}, {128, 768}, {3136, 64}}) {
    const simt::Tiling t = simt::choose_tiling({1, rows, columns, 1024}, target);
    EXPECT_GE(ceil_div(rows, t.height()) * ceil_div(columns, t.width()), target.units / 4);
    EXPECT_EQ(t.items(), target.items());
  }
}

TEST(GroupKernels, TakeFewEnoughTensorsForAnyPlatform) {
  const Settings chosen = group_device("cuda");
  if (const std::string reason = absence(chosen); !reason.empty()) GTEST_SKIP() << reason;
  Graph graph;
  Values parts;
  for (int i = 0; i < 90; ++i) parts.push_back(graph.input(std::to_string(i), {DType::f32, {3}}));
  graph.outputs = {{"joined", concat(parts, 0)},
                   {"sum", std::accumulate(parts.begin() + 1, parts.end(), parts[0])}};
  const Compiled compiled(graph, chosen);
  for (const Step& step : compiled.program->steps)
    EXPECT_LE(step.region.inputs.size() + step.region.outputs.size(), 60);
}

INSTANTIATE_TEST_SUITE_P(Groups, Templates, testing::Values("cuda", "opencl_gpu", "opencl_cpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace graft::test
