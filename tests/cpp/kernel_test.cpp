// Generated kernels, for each instruction set and compiler.
#include <cmath>
#include <filesystem>

#include "codegen/indexing.h"
#include "codegen/simd/tailored/winograd.h"
#include "ir/text.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/blockwise.h"
#include "ops/contraction.h"
#include "ops/conv_gradient.h"
#include "ops/conv_transpose.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/paged.h"
#include "ops/pool.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/serial.h"
#include "ops/suppress.h"
#include "ops/widening.h"
#include "support.h"

namespace graft::test {
namespace {

class Kernels : public testing::TestWithParam<std::pair<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (GetParam().first.starts_with("opencl") && seed_count(0) == 0)
      GTEST_SKIP() << "PoCL compiles slowly, so this is left to `make test-all`";
    if (const std::string reason = absence(target()); !reason.empty()) GTEST_SKIP() << reason;
  }

  static Settings target() {
    const auto& [isa, compiler] = GetParam();
    if (compiler == "groups") return group_device(isa);
    constexpr std::string_view emulated = "emulated_";
    if (!isa.starts_with(emulated)) return settings({{"cpu.isa", isa}, {"cpu.compiler", compiler}});
    const auto build = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
    return settings({{"device", build / "lib/emulated.so"},
                     {"emulated.isa", isa.substr(emulated.size())},
                     {"emulated.compiler", compiler}});
  }

  Value input(Shape shape, DType dtype = DType::f32) {
    return graph_.input(sformat("x{}", graph_.inputs().size()), {dtype, std::move(shape)});
  }
  /// The seeded integers are small: `factor` spreads them.
  Value weights(const Ints& shape, DType dtype = DType::f32, double factor = 1) {
    std::mt19937 random(graph_.value_count());
    std::vector<double> numbers = elements<double>(seeded_tensor(dtype, shape, random));
    for (double& number : numbers) number *= factor;
    return graph_.constant(tensor_of(dtype, shape, numbers));
  }
  Size varying(int64_t hint) { return graph_.symbols().fresh(hint); }

  void check(const Values& results) {
    for (const Value result : results) graph_.outputs.push_back({"y", result});
    EXPECT_TRUE(matches_reference(graph_, target())) << to_text(graph_);
    graph_ = Graph();
  }

  /// The bytes that the weights of this result take, once it is compiled.
  int64_t weight_bytes(Value result) {
    graph_.outputs = {{"y", result}};
    const Compiled compiled(graph_, target());
    graph_.outputs.clear();
    int64_t bytes = 0;
    for (const Slot& slot : compiled.program->slots)
      if (slot.kind == Slot::Kind::weight) bytes += slot.bytes.constant();
    return bytes;
  }

  int64_t kernels_for(const Values& results) {
    for (const Value result : results) graph_.outputs.push_back({"y", result});
    const Compiled compiled(graph_, target());
    graph_.outputs.clear();
    return std::ranges::count_if(compiled.program->steps, &Step::provider);
  }

  bool multiplies_floats(Value result) {
    graph_.outputs = {{"y", result}};
    const Compiled compiled(graph_, target());
    graph_.outputs.clear();
    return std::ranges::any_of(compiled.program->steps, [](const Step& step) {
      return step.provider != nullptr && is_anchor(*step.region.anchor) &&
             is_float(step.region.anchor->type().dtype);
    });
  }

  /// One elementwise op on these numbers: on the device, and on `ref`.
  std::pair<Tensors, Tensors> run_both(const Tensor& x, const std::function<Values(Value)>& build) {
    Graph graph;
    for (const Value result : build(graph.input("x", type_of(x))))
      graph.outputs.push_back({"y", result});
    return {Compiled(graph, target()).run({x}),
            Compiled(graph, settings({{"device", "ref"}})).run({x})};
  }

 private:
  Graph graph_;
};

/// What only the generator for vector registers has.
class VectorKernels : public Kernels {};

TEST_P(Kernels, MatMul) {
  check({matmul(input({1, 70}), input({70, 1000}))});
  check({relu(matmul(input({300, 1100}), input({1100, 67})) + input({67}))});
  check({matmul(input({2, 1, varying(13), 33}), input({3, 33, varying(21)}))});
  check({matmul(input({5, varying(700)}), input({varying(700), 3}))});
  check({matmul(input({4, 0}), input({0, 5}))});
  check({matmul(input({varying(2), 1100}), input({1100, 160}))});
  for (const DType dtype : {DType::f64, DType::i32, DType::u8})
    check({matmul(input({9, 20}, dtype), input({20, 35}, dtype))});
}

TEST_P(Kernels, Convolution) {
  auto square = [](int64_t stride, int64_t dilation, int64_t padding, int64_t groups) {
    return Conv{
        {stride, stride}, {dilation, dilation}, {padding, padding}, {padding, padding}, groups};
  };
  check({conv(input({1, 3, 23, 20}), input({24, 3, 7, 7}), square(2, 1, 3, 1))});
  check({conv(input({2, 600, 5, 5}), input({40, 600, 3, 3}), square(1, 1, 1, 1))});
  check({conv(input({varying(2), 24, 9, varying(7)}), input({70, 24, 1, 1}), square(1, 1, 0, 1))});
  check({conv(input({1, 12, 9, 9}), input({18, 4, 3, 3}), square(1, 2, 2, 3))});
  check({conv(input({varying(3), 3, varying(21), varying(30)}), input({20, 3, 3, 5}),
              square(2, 1, 1, 1))});
  // It is read in place, though its rows are not evenly spaced.
  const Value shuffled = reshape(swap_axes(input({3, 4, 20, 8}), 0, 1), {1, 12, 20, 8});
  check({conv(transpose(shuffled, {0, 3, 1, 2}), input({16, 8, 3, 3}), square(1, 1, 1, 1))});
  check({conv(input({1, 35, 14, 14}), input({35, 1, 3, 3}), square(2, 1, 1, 35))});
  check({conv(input({2, 16, varying(9), varying(11)}), input({16, 1, 5, 5}), square(1, 1, 2, 16))});
}

TEST_P(VectorKernels, Winograd) {
  auto convolve = [&](Shape image, int64_t filters, int64_t tile, const Shape& before) {
    const Value x = input(std::move(image));
    const Value w = weights({filters, x.dim(1).constant(), 3, 3});
    return simd::winograd_conv(x, w, true, {{1, 1}, {1, 1}, before, {1, 1}, 1}, tile);
  };
  check({relu(convolve({1, 19, 13, 22}, 70, 4, {1, 1}) + input({70, 1, 1}))});
  check({convolve({varying(3), 32, 7, 7}, 5, 2, {0, 2})});
  check({convolve({varying(2), 16, varying(30), varying(41)}, 33, 4, {2, 0})});
}

// The reference convolves directly, so these check the weights' transform as well.
TEST_P(VectorKernels, WinogradIsChosenAndSpreadsNoInfinity) {
  for (const int64_t side : {6, 24}) {
    Graph graph;
    std::mt19937 random(side);
    const Value w = graph.constant(seeded_tensor(DType::f32, {64, 64, 3, 3}, random));
    const Value x = graph.input("x", {DType::f32, {8, 64, side, side}});
    graph.outputs = {{"y", conv(x, w, {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 1})}};
    const Tensors inputs = seeded_inputs(graph, {}, 1);
    auto* numbers = static_cast<float*>(inputs[0].data());
    numbers[side + 3] = HUGE_VALF;
    numbers[inputs[0].count() - 1] = NAN;
    Compiled subject(graph, target());
    EXPECT_NE(to_text(subject.program->graph).find("winograd_conv"), std::string::npos);
    EXPECT_TRUE(
        agree(subject.run(inputs), Compiled(graph, settings({{"device", "ref"}})).run(inputs)));
  }
}

TEST_P(VectorKernels, WithoutWinogradAnOutlierSpoilsNothing) {
  Graph graph;
  std::mt19937 random(1);
  const Value w = graph.constant(seeded_tensor(DType::f32, {64, 64, 3, 3}, random));
  const Value x = graph.input("x", {DType::f32, {1, 64, 24, 24}});
  const Value y = conv(x, w, {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 1});
  graph.outputs = {{"y", y}};
  const Tensors inputs = seeded_inputs(graph, {}, 1);
  static_cast<float*>(inputs[0].data())[24 + 1] = 1e9F;
  Settings direct = target();
  direct.switches = {{"winograd", "off"}};
  const auto beside = [&](const Settings& how) {
    return elements<double>(Compiled(graph, how).run(inputs)[0])[3];
  };
  EXPECT_EQ(beside(direct), beside(settings({{"device", "ref"}})));
}

TEST_P(VectorKernels, WinogradWithWeightsThatChange) {
  const Value x = input({8, 32, 24, 24});
  const Values results = {
      conv(x, input({48, 32, 3, 3}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 1}),
      conv_transpose(x, input({32, 48, 3, 3}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 1})};
  check(results);
}

TEST_P(Kernels, WeightGradient) {
  const auto gradient = [&](int64_t channels, int64_t filters, int64_t taps, int64_t stride) {
    const Size batch = varying(3);
    const Shape padding = {taps / 2, taps / 2};
    return apply_op(
        ConvWeightGradient::op,
        {input({batch, channels, 9 * stride, 8 * stride}), input({batch, filters, 9, 8})},
        {Ints{stride, stride}, Ints{1, 1}, padding, padding, int64_t{1}, Ints{taps, taps}});
  };
  check({gradient(35, 70, 3, 1), gradient(3, 64, 7, 2), gradient(150, 5, 1, 2)});
}

TEST_P(Kernels, AttentionGradient) {
  for (const auto& [queries, keys] : {std::pair(37, 530), std::pair(3, 20)}) {
    const Size rows = varying(queries);
    const Value q = input({2, rows, 40});
    check(apply_op(q.graph(), attention_gradient,
                   {q, input({2, keys, 40}), input({2, keys, 9}), input({keys}),
                    input({rows, keys}, DType::boolean), input({2, rows, 9}), input({2, rows, 9})},
                   {0.125, -HUGE_VAL, int64_t{1}}));
  }
}

TEST_P(Kernels, TransposesInSquares) {
  check({transpose(input({3, varying(37), 600}) * 2, {0, 2, 1})});
  check({transpose(input({35, 5, 3, 3}), {1, 2, 3, 0})});
}

TEST_P(Kernels, ReductionsOfOneTensorShareAPass) {
  const Value x = input({varying(9), 40});
  const Values sums = {sum(x, {0}), max(x * input(x.shape()), {0})};
  EXPECT_EQ(kernels_for(sums), 1);
  check(sums);
}

TEST_P(Kernels, TransposedConvolution) {
  check(
      {conv_transpose(input({1, 24, varying(13)}), input({24, 16, 16}), {{8}, {1}, {4}, {4}, 1})});
  check({conv_transpose(input({2, 6, 5, 4}), input({6, 1, 3, 2}),
                        {{2, 1}, {1, 2}, {1, 0}, {-1, 1}, 6})});
}

TEST_P(VectorKernels, Suppress) {
  const Size lines = varying(5);
  const Value least = input({lines, varying(90), 2});
  const Value boxes = concat({least, least + abs(input(least.shape()))}, 2);
  check({suppress(boxes, input({lines}, DType::i64) * 40, scalar_like(boxes, 0.25), 50)});
}

TEST_P(Kernels, WideningProducts) {
  auto wide = [&](Shape shape) { return input(std::move(shape), DType::i16) * 10'000; };
  check({widening_matmul(wide({2, varying(13), 1100}), wide({1100, 37}))});
  check({widening_conv(wide({1, 12, 9, 9}), wide({18, 4, 3, 3}),
                       {{2, 1}, {1, 1}, {1, 1}, {1, 0}, 3})});
  check({widening_matmul(wide({3, 7}), wide({7, 5}))});
}

TEST_P(VectorKernels, QuantisedProductsMultiplyIntegers) {
  // The seeded integers are small, and these reach both ends of a byte.
  auto real = [](Value bytes, double zero, Value scale) {
    const Value wide = cast(bytes * 85, DType::f32);
    return (zero == 0 ? wide : wide - zero) * scale;
  };
  const Conv padded{{2, 1}, {1, 1}, {1, 1}, {1, 0}, 1}, unpadded{{1, 1}, {1, 1}, {0, 0}, {0, 0}, 1};
  for (const auto& [dtype, zero, their_dtype, their_zero] :
       {std::tuple(DType::u8, 0, DType::i8, 0), std::tuple(DType::i8, -100, DType::u8, 128),
        std::tuple(DType::u8, 255, DType::u8, 3)}) {
    const Value step = input({}) + 3;
    const Value filters = weights({35, 16, 3, 3}, their_dtype),
                rows = weights({70, 72}, their_dtype);
    const Values products = {conv(real(input({2, 16, varying(9), 8}, dtype), zero, step),
                                  real(filters, their_zero, weights({35, 1, 1, 1})), padded),
                             conv(real(input({1, 16, 5, 8}, dtype), zero, step),
                                  real(filters, their_zero, weights({35, 1, 1, 1})), unpadded),
                             matmul(real(input({varying(13), 72}, dtype), zero, step),
                                    swap_axes(real(rows, their_zero, weights({70, 1})), 0, 1))};
    for (const Value product : products)
      EXPECT_EQ(multiplies_floats(product), GetParam().first == "portable");
    check(products);
  }
  // A scale that varies along the depth cannot leave the sum.
  check({matmul(real(input({5, 72}, DType::u8), 7, input({})),
                real(weights({72, 72}, DType::i8), 0, weights({72, 1})))});
}

TEST_P(VectorKernels, NarrowWeightsStayNarrow) {
  constexpr int64_t depth = 608, columns = 150, blocks = depth / 32;
  const auto wide = [](Value x) { return cast(x, DType::f32); };
  const auto by_rows = [](Value x) { return swap_axes(reshape(x, {columns, depth}), 0, 1); };
  for (const int64_t rows : {1, 29}) {
    const Value a = input({rows == 1 ? Size(1) : varying(rows), depth});
    const Value bytes = weights({columns, blocks, 16, 1}, DType::u8, 85);
    const Value nibbles = (bytes >> cast(iota(a.graph(), 2), DType::u8) * 4) & 15;
    const std::pair<Value, double> cases[] = {
        {wide(weights({depth, columns}, DType::f16)), 2},
        {by_rows(wide(weights({columns, depth}, DType::bf16))), 2},
        {(wide(weights({depth, columns}, DType::i8, 42)) - 3) * weights({columns}), 1},
        {by_rows((wide(reshape(nibbles, {columns, blocks, 32})) - weights({columns, blocks, 1})) *
                 weights({columns, blocks, 1})),
         0.75}};
    Values products;
    for (const auto& [w, bytes_each] : cases)
      EXPECT_LT(weight_bytes(products.emplace_back(matmul(a, w))),
                1.2 * bytes_each * depth * columns);
    check(products);
  }
  const Value filters = wide(weights({70, 40, 5, 3}, DType::i8, 42)) * weights({70, 1, 1, 1});
  const Value y = conv(input({1, 40, 9, varying(8)}), filters, {{2, 1}, {1, 1}, {2, 1}, {2, 0}, 1});
  EXPECT_LT(weight_bytes(y), 1.2 * 70 * 40 * 5 * 3);
  check({y});
}

TEST_P(Kernels, ProductsInBlocks) {
  for (const int64_t bits : {8, 4}) {
    // With 127 in each block, the rows round to themselves on every device.
    const Value x = round(input({varying(13), 70}));
    const Value rows = select(equal(iota(x.graph(), 70) & 31, 0), scalar_like(x, -127), x * 63);
    check({relu(block_matmul(rows, {weights({45, 70}), weights({30, 70}, DType::bf16)}, bits))});
  }
}

TEST_P(Kernels, ARowOfAProductDoesNotDependOnTheOthers) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Value x = input({varying(20), 700}) / 3;
    const Value w = cast(weights({700, 96}, dtype, 1.0 / 7), DType::f32);
    x.graph().outputs = {{"y", matmul(x, w)}};
    Compiled compiled(x.graph(), target());
    const Tensor many = seeded_inputs(x.graph(), {20}, 0)[0];
    const Tensor all = compiled.run({many}, {20})[0];
    const auto top = [](const Tensor& t) { return Tensor(t.dtype(), {2, t.shape()[1]}, t.data()); };
    EXPECT_TRUE(agree(compiled.run({top(many)}, {2}), {top(all)}, 0));
    x.graph() = Graph();
  }
}

TEST_P(Kernels, ProductsOfHalves) {
  for (const DType half : {DType::f16, DType::bf16}) {
    check({widening_matmul(input({varying(2), 1100}, half), weights({1100, 37}, half)),
           widening_matmul(input({20, 33}, half), input({33, 70}, half))});
    check({widening_conv(input({1, 12, 9, 9}, half), input({18, 4, 3, 3}, half),
                         {{2, 1}, {1, 1}, {1, 1}, {1, 0}, 3})});
  }
}

TEST_P(VectorKernels, Recurrent) {
  auto layers = [&](const Recurrent& how, const Size& batch, int64_t units) {
    const Size steps = varying(5);
    return recurrent(
        {input({2, steps, batch, units * how.gates()}), input({2, how.gates(), units, units}) / 8,
         input({steps, batch, 1}, DType::boolean), input({2, batch, units}),
         input({2, batch, units})},
        how);
  };
  check(layers({"lstm"}, varying(7), 70));
  check(layers({"gru"}, 4, 19));
  check(layers({"gru_after"}, 1, 32));
  check(layers({"rnn"}, 2, 1));
}

TEST_P(Kernels, RandomNumbersDoNotDependOnTheDevice) {
  const RandomStream stream{input({}, DType::u64), input({}, DType::u64)};
  check({random_uniform(stream, {varying(3), 50}, DType::f64),
         random_normal(stream, {1000}, DType::f32)});
}

TEST_P(Kernels, Attention) {
  auto attend = [&](const Size& queries, const Size& keys, int64_t depth) {
    return attention(input({2, 3, queries, depth}), input({2, 1, keys, depth}),
                     input({2, 1, keys, depth}), input({2, 1, 1, keys}),
                     input({queries, keys}, DType::boolean), {0.125, -HUGE_VAL, 1});
  };
  check({attend(1, 130, 64)});
  check({attend(varying(37), varying(200), 20)});
  check({attend(5, varying(1), 32)});
  const Value one = weights({1, 1}), keys = broadcast(scalar_like(one, 2), {8, 1});
  check({attention(one, keys, input({8, 1}), input({8}), input({8}, DType::boolean), {1, -9, 0})});
}

TEST_P(Kernels, AttentionSkipsOnlyKeysThatCannotMatter) {
  constexpr int64_t tokens = 150, depth = 24;
  // Each query sees the 40 keys before it, so the first sees none.
  std::vector<double> seen;
  for (int64_t query = 0; query < tokens; ++query)
    for (int64_t key = 0; key < tokens; ++key) seen.push_back(key < query && key >= query - 40);
  for (const double fill : {-HUGE_VAL, -1e30, -50.0}) {
    Graph graph;
    const auto operand = [&](const char* name) {
      return graph.input(name, {DType::f32, {2, tokens, depth}});
    };
    const Value q = operand("q"), k = operand("k"), v = operand("v");
    const Value mask = graph.constant(tensor_of(DType::boolean, {tokens, tokens}, seen));
    graph.outputs = {{"y", attention(q, k, v, scalar_like(q, 0), mask, {0.5, fill, 0})}};
    Compiled subject(graph, target()), oracle(graph, settings({{"device", "ref"}}));
    const Tensors inputs = seeded_inputs(graph, {}, 1);
    EXPECT_TRUE(agree(subject.run(inputs), oracle.run(inputs))) << fill;
    static_cast<float*>(inputs[2].data())[tokens * depth - 1] = NAN;
    EXPECT_TRUE(agree(subject.run(inputs), oracle.run(inputs))) << fill;
  }
}

TEST_P(Kernels, PagedAttention) {
  const Size tokens = varying(11);
  const Value q = input({tokens, 6, 20}), cache = input({4, 16, 2, 20}, DType::f16);
  const Value keys = paged_write(cache, input({tokens, 2, 20}), input({tokens}, DType::i32) * 9);
  const Value tables = abs(input({tokens, 5}, DType::i32));
  const Value lengths = abs(input({tokens}, DType::i32)) * 25;
  check({paged_attention(q, keys, cache, tables, lengths, input({6, 80}), 0.2)});
}

TEST_P(Kernels, NormsAndPools) {
  const Pool pool{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, 1};
  check({softmax(input({3, 1027}) * 60, -1), softmax(input({5, 7, 19}), 0)});
  check({layer_norm(input({varying(3), 100}), input({100}), input({100}), 1, 1e-5)});
  check({max_pool(input({1, 20, 9, 10}), pool), average_pool(input({2, 3, 8, 8}), pool, false)});
  check({sum(input({100'003}), {0}), mean(input({2, 5, 30, 21}), {2, 3})});
  check({softmax(input({2, varying(9), 150}), 1), sum(input({300, 70}), {0})});
}

TEST_P(Kernels, Scan) {
  check({scan(op::add, input({3, varying(70), 19}), 1) * 2, scan(op::add, input({20'000}), 0),
         scan(op::mul, input({2, 9}, DType::i8), 1),
         scan(op::maximum, transpose(input({5, varying(7)}), {1, 0}), 0)});
}

TEST_P(Kernels, Sort) {
  check({sort(log(input({3, varying(70), 2})), 1) + 1, sort(log(input({2, 5000})), 1, true, 100),
         sort(input({9}, DType::boolean), 0),
         sort(input({varying(9), 4}, DType::u64), 0, true, 1)});
}

TEST_P(Kernels, Scatter) {
  const Size rows = varying(9);
  check({scatter(input({2, 4, 1100}), input({1, rows, 1}, DType::i64), input({2, rows, 1100}), 1),
         -scatter(input({40, 3}), input({8, 3}, DType::i32), input({8, 3}), 0, "add"),
         scatter(input({3, 37}, DType::boolean), input({3, 5}, DType::i64),
                 input({}, DType::boolean), 1, "maximum")});
  EXPECT_THROW(run_both(tensor_of(DType::i64, {2}, {0, 2}),
                        [](Value x) { return Values{scatter(x, x, x, 0)}; }),
               Error);
}

TEST_P(Kernels, ShiftsAndBits) {
  for (const DType dtype : {DType::i8, DType::u32, DType::i64}) {
    const Value x = input({50}, dtype), amounts = input({50}, dtype) * 11;
    check({x << amounts, x >> amounts});
  }
  check({bitcast(input({20}), DType::i32), bitcast(cast(input({20}), DType::f16) * 3, DType::u16)});
}

TEST_P(Kernels, FunctionsAreAccurate) {
  std::vector<double> numbers = {0,   -0.0, 1e-30, 1e-6, 88.7,     89,
                                 -87, -200, 1e30,  NAN,  INFINITY, -INFINITY};
  for (int i = -40'000; i < 40'000; ++i) numbers.push_back(i / 3001.0);
  for (int i = -2000; i < 2000; ++i) numbers.insert(numbers.end(), {i * 0.5, i * i * M_PI / 8});
  const auto [got, wanted] =
      run_both(tensor_of(DType::f32, {std::ssize(numbers)}, numbers), [](Value x) {
        return Values{exp(select(less(-110, x) & less(x, -87), 0, x)),
                      erf(x),
                      tanh(x),
                      log(x),
                      log(x * 1e-38),
                      sin(x),
                      cos(x),
                      floor(x),
                      ceil(x),
                      round(x)};
      });
  for (size_t f = 0; f < got.size(); ++f) {
    const std::vector<double> a = elements<double>(got[f]), b = elements<double>(wanted[f]);
    for (size_t i = 0; i < a.size(); ++i)
      ASSERT_TRUE(a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ||
                  std::abs(a[i] - b[i]) <= 4e-7 * std::abs(b[i]))
          << sformat("function {} of {} is {}, not {}", f, numbers[i], a[i], b[i]);
  }
}

TEST_P(Kernels, CastsRoundAndSaturate) {
  const std::vector<double> numbers = {0,     -0.2,  0.5,    1.5,      -129,     255.9, 2049,
                                       65519, 65520, 6.1e-5, 3e-8,     1e-12,    3e9,   -3e9,
                                       1e19,  2e19,  NAN,    INFINITY, -INFINITY};
  for (const DType from : {DType::f32, DType::f16, DType::f64, DType::i64, DType::u8}) {
    const auto [got, wanted] =
        run_both(tensor_of(from, {std::ssize(numbers)}, numbers), [](Value x) {
          Values results;
          for (const DType to : all_dtypes()) results.push_back(cast(x, to));
          return results;
        });
    EXPECT_TRUE(agree(got, wanted, 0)) << name(from);
  }
}

const auto vector_targets =
    testing::Values(std::pair("avx512", "gcc"), std::pair("avx2", "gcc"),
                    std::pair("portable", "gcc"), std::pair("auto", "clang"),
                    std::pair("emulated_neon", "gcc"), std::pair("emulated_neon_bf16", "gcc"));
const auto group_targets =
    testing::Values(std::pair("cuda", "groups"), std::pair("opencl_gpu", "groups"),
                    std::pair("opencl_cpu", "groups"));
const auto label = [](const auto& info) { return info.param.first + "_" + info.param.second; };

INSTANTIATE_TEST_SUITE_P(Target, Kernels, vector_targets, label);
INSTANTIATE_TEST_SUITE_P(Target, VectorKernels, vector_targets, label);
INSTANTIATE_TEST_SUITE_P(Groups, Kernels, group_targets, label);

}  // namespace
}  // namespace graft::test
