// The algebra of sizes agrees with plain integers.
#include <cmath>

#include "support.h"

namespace graft::test {
namespace {

int64_t floored(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / b));
}

/// A random expression, and its value for these symbols.
std::pair<Size, int64_t> expression(std::mt19937& random, const Ints& symbols, int depth) {
  if (depth == 0 || random() % 5 == 0) {
    const int choice = static_cast<int>(random() % 14);
    if (choice < 6) return {Size::symbol(choice % 3), symbols[choice % 3]};
    return {choice - 8, choice - 8};
  }
  const auto [a, x] = expression(random, symbols, depth - 1);
  const auto [b, y] = expression(random, symbols, depth - 1);
  switch (random() % (y == 0 ? 3 : 5)) {
    case 0:
      return {a + b, x + y};
    case 1:
      return {a - b, x - y};
    case 2:
      return {a * b, x * y};
    case 3:
      return {floor_div(a, b), floored(x, y)};
    default:
      return {floor_mod(a, b), x - y * floored(x, y)};
  }
}

TEST(Size, EvaluatesAsIntegersDo) {
  for (int seed = 0; seed < 20'000; ++seed) {
    std::mt19937 random(seed);
    Ints symbols(3);
    for (int64_t& value : symbols) value = 1 + static_cast<int64_t>(random() % 9);
    const auto [size, value] = expression(random, symbols, 3);
    ASSERT_EQ(size.evaluate(symbols), value) << sformat("{} at {}", size, symbols);
    ASSERT_TRUE(value >= 0 || !size.never_negative()) << size.str();
  }
}

TEST(Size, FlattenCancelsUnflatten) {
  const Shape shape = {Size::symbol(0), 12, Size::symbol(1), 5};
  const Size position = Size::index("p", product(shape));
  EXPECT_EQ(flatten(unflatten(position, shape), shape), position);
}

TEST(Size, RefusesOverflow) { EXPECT_THROW(Size(INT64_MAX) * 2, Error); }

TEST(Symbols, AnAnswerLeavesAGuard) {
  Symbols symbols;
  const Size n = symbols.fresh(19);
  EXPECT_TRUE(symbols.less(0, n + 1));
  EXPECT_TRUE(symbols.guards().empty());
  EXPECT_EQ(symbols.min(n, 512), n);
  ASSERT_EQ(symbols.guards().size(), 1);
  EXPECT_TRUE(symbols.guards().begin()->holds(Ints{512}));
  EXPECT_FALSE(symbols.guards().begin()->holds(Ints{513}));
}

TEST(Layout, PacksWhereItsOffsetsSay) {
  const Ints shape = {3, 19, 2, 5};
  std::mt19937 random(0);
  const Tensor plain = seeded_tensor(DType::i32, shape, random);
  for (const Layout& layout : {Layout({0, 2, 3, 1}), Layout({0, 1, 2, 3}, {{1, 16}}),
                               Layout({1, 2, 3, 0}, {{0, 2}, {1, 4}})}) {
    const Tensor stored(DType::i32, evaluate(layout.stored_shape(shape_of(shape))));
    layout.pack(plain, stored);
    const Ints held = integers(stored);
    Ints at(4, 0);
    for (const int64_t element : integers(plain)) {
      ASSERT_EQ(held[layout.offset(shape_of(shape), shape_of(at)).constant()], element);
      advance(at, shape);
    }
  }
}

}  // namespace
}  // namespace graft::test
