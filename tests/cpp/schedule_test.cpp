// Streams, events and memory, under simnpu's schedules. These also run under ThreadSanitizer.
#include <cstring>
#include <thread>

#include "device/resident.h"
#include "ops/elementwise.h"
#include "simnpu.h"

namespace graft::test {
namespace {

Settings seeded(const std::string& kind, int seed, int delay = 100) {
  return simnpu(kind, {{"host_ops", on_host},
                       {"simnpu.seed", std::to_string(seed)},
                       {"simnpu.delay", std::to_string(delay)}});
}

/// The second run finds the first one's numbers in its memory.
testing::AssertionResult is_right_twice(Compiled& compiled) {
  static const Example first(5, 1), second(5, 2);
  const testing::AssertionResult verdict = first.holds_on(compiled);
  return verdict ? second.holds_on(compiled) : verdict;
}

TEST(Schedules, AThousandSeedsAreRight) {
  for (int seed = 0; seed < seed_count(1000); ++seed) {
    Compiled compiled(branching_graph(), seeded(seed % 2 == 0 ? "library" : "graph", seed));
    ASSERT_TRUE(is_right_twice(compiled)) << "with the seed " << seed;
  }
}

// A new seed would compile the kernels again. Each run pauses differently as it is.
TEST(Schedules, GeneratedKernelsAreRight) {
  Compiled compiled(branching_graph(), seeded("generated", 0));
  for (int turn = 0; turn < 200; ++turn) ASSERT_TRUE(is_right_twice(compiled));
}

[[noreturn]] void run_without_a_wait(size_t step, size_t wait) {
  for (int seed = 0; seed < 1000; ++seed) {
    Compiled compiled(branching_graph(), seeded("library", seed, 1000));
    auto& waits = const_cast<Step&>(compiled.program->steps[step]).waits;
    waits.erase(waits.begin() + static_cast<ptrdiff_t>(wait));
    if (const testing::AssertionResult verdict = is_right_twice(compiled); !verdict) {
      std::cerr << "a wrong result: " << verdict.message();
      std::_Exit(1);
    }
  }
  std::_Exit(0);
}

TEST(SchedulesDeathTest, EveryWaitIsNeeded) {
  std::vector<std::pair<size_t, size_t>> waits;
  {
    const Compiled compiled(branching_graph(), seeded("library", 0));
    for (size_t step = 0; step < compiled.program->steps.size(); ++step)
      for (size_t wait = 0; wait < compiled.program->steps[step].waits.size(); ++wait)
        waits.emplace_back(step, wait);
  }
  EXPECT_GE(waits.size(), 10);
  for (const auto& where : waits)
    EXPECT_DEATH(run_without_a_wait(where.first, where.second), "a race|a wrong result")
        << "the step " << where.first;
}

class Residents : public testing::TestWithParam<std::string> {
 protected:
  static Graph counter() {
    Graph graph;
    graph.outputs = {{"y", abs(graph.input("x", {DType::f32, {3}})) + 1}};
    return graph;
  }
  static Tensor numbers(double first) {
    return tensor_of(DType::f32, {3}, {first, first + 1, first + 2});
  }
  static Tensor step(const Compiled& compiled, const Tensor& x) {
    return execute(Binding(compiled.program, {}), Tensors{x}, {.staying = {true}}).outputs[0];
  }
};

TEST_P(Residents, AnUploadOutlivesItsSource) {
  const Compiled compiled(counter(), seeded(GetParam(), 0, 2000));
  for (int turn = 0; turn < 20; ++turn) {
    Tensor source = numbers(turn);
    const Tensor y = step(compiled, source);
    std::memset(source.data(), 0x55, source.bytes());
    source = numbers(-100);
    ASSERT_TRUE(agree({y.to_host()}, {numbers(turn + 1)}, 0));
  }
}

TEST_P(Residents, EightThreadsChainRunsWithoutWaiting) {
  const Compiled compiled(counter(), seeded(GetParam(), 0));
  std::vector<std::jthread> threads;
  for (int first = 0; first < 8; ++first)
    threads.emplace_back([&, first] {
      Tensor x = to_device(compiled.compiler.device(), numbers(first));
      for (int turn = 0; turn < 50; ++turn) x = step(compiled, x);
      EXPECT_TRUE(agree({x.to_host()}, {numbers(first + 50)}, 0));
    });
}

TEST_P(Residents, EightThreadsCrossToTheHost) {
  Compiled compiled(branching_graph(), seeded(GetParam(), 0));
  std::vector<std::jthread> threads;
  for (uint32_t seed = 0; seed < 8; ++seed)
    threads.emplace_back([&, example = Example(5, seed)] {
      for (int turn = 0; turn < 25; ++turn) ASSERT_TRUE(example.holds_on(compiled));
    });
}

TEST_P(Residents, ATensorOutlivesItsProgram) {
  const Tensor y = step(Compiled(counter(), seeded(GetParam(), 0, 2000)), numbers(0));
  EXPECT_EQ(y.resident()->device(), "simnpu");
  EXPECT_TRUE(agree({y.to_host()}, {numbers(1)}, 0));
}

TEST_P(Residents, MemoryCrossesByDLPackWithoutACopy) {
  const Compiled compiled(counter(), seeded(GetParam(), 0));
  Device& device = compiled.compiler.device();
  const Tensor y = step(compiled, numbers(0));
  Resident::Address address = y.resident()->address();
  EXPECT_EQ(address.device_type, 12);
  const Tensor lent = borrow(device, y.dtype(), y.shape(), address, y.owner());
  EXPECT_EQ(lent.resident()->address().data, address.data);
  EXPECT_TRUE(agree({step(compiled, lent).to_host()}, {numbers(2)}, 0));
  address.data = &address;
  EXPECT_THROW(borrow(device, y.dtype(), y.shape(), address, {}), Error);
}

INSTANTIATE_TEST_SUITE_P(Kind, Residents, testing::Values("generated", "library", "graph"));

}  // namespace
}  // namespace graft::test
