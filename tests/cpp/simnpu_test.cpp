// simnpu notices each broken contract. Without that, its silence in other tests would mean nothing.
#include "simnpu.h"

#include <cmath>
#include <thread>

#include "ops/elementwise.h"

namespace graft::test {
namespace {

/// The raw calls, on a device with one block and one page of pinned memory.
struct Bench {
  Bench() {
    driver.call(calls.allocate, 128, &memory);
    driver.call(calls.allocate_pinned, 4096, &pinned);
  }
  void upload() const { driver.call(calls.upload, first.handle(), at(0), pinned, 64); }
  graft_buffer at(uint64_t offset) const { return {memory, offset}; }

  const Settings chosen = simnpu("mixed");
  Driver driver{load_plugin("simnpu", chosen), 0, chosen};
  const graft_plugin& calls = driver.plugin.calls;
  const Stream first{driver}, second{driver};
  graft_memory* memory = nullptr;
  void* pinned = nullptr;
  char unpinned[256] = {};
};

struct Breach {
  const char* message;
  void (*commit)(Bench&);
};

const Breach breaches[] = {
    {"has not bound",
     [](Bench& b) {
       // Only this way can the engine's own `bind` be got round.
       graft_device* handle = b.driver.call(+[](graft_device* device) { return device; });
       std::thread([&] { b.calls.bytes_in_use(handle); }).join();
     }},
    {"device memory is released while work",
     [](Bench& b) { b.upload(), b.driver.call(b.calls.free, b.memory); }},
    {"pinned memory is released while work",
     [](Bench& b) { b.upload(), b.driver.call(b.calls.free_pinned, b.pinned); }},
    {"stream is destroyed while",
     [](Bench& b) { b.upload(), b.driver.call(b.calls.destroy_stream, b.first.handle()); }},
    {"not pinned",
     [](Bench& b) { b.driver.call(b.calls.upload, b.first.handle(), b.at(0), b.unpinned, 64); }},
    {"out of range",
     [](Bench& b) { b.driver.call(b.calls.upload, nullptr, b.at(64), b.unpinned, 65); }},
    {"not a multiple",
     [](Bench& b) { b.driver.call(b.calls.upload, nullptr, b.at(4), b.unpinned, 4); }},
    {"was freed",
     [](Bench& b) {
       b.driver.call(b.calls.free, b.memory);
       b.driver.call(b.calls.download, nullptr, b.unpinned, b.at(0), 4);
     }},
    {"a race",
     [](Bench& b) {
       b.upload();
       b.driver.call(b.calls.download, b.second.handle(), b.pinned, b.at(0), 4);
     }},
    {"closed while it has device memory", [](Bench&) {}},
};

TEST(SimnpuDeathTest, NoticesEachBreach) {
  for (const Breach& breach : breaches) {
    auto commit = [&] {
      Bench bench;
      breach.commit(bench);
    };
    EXPECT_DEATH(commit(), breach.message);
  }
}

TEST(SimnpuDeathTest, NoticesAnOutputThatOverlaps) {
  auto commit = [] {
    Graph graph;
    graph.outputs = {{"y", exp(graph.input("x", {DType::f32, {4}}))}};
    const Compiled compiled(graph, simnpu("library"));
    Binding binding(compiled.program, {});
    const Step& kernel = *std::ranges::find(compiled.program->steps, Lane::compute, &Step::lane);
    binding.memory.offsets[kernel.slots[1]] = binding.memory.offsets[kernel.slots[0]];
    execute(binding, seeded_inputs(graph, {}, 0));
  };
  EXPECT_DEATH(commit(), "overlaps");
}

TEST(SimnpuDeathTest, ItsHandlesAreNoAddresses) {
  auto peek = [] {
    const Bench bench;
    std::_Exit(*reinterpret_cast<volatile char*>(bench.memory) & 0);
  };
  EXPECT_DEATH(peek(), "");
}

TEST(Simnpu, FreshMemoryIsPoisoned) {
  Bench b;
  float number = 0;
  b.driver.call(b.calls.download, nullptr, &number, b.at(64), sizeof number);
  EXPECT_TRUE(std::isnan(number));
  b.driver.call(b.calls.free, b.memory);
  b.driver.call(b.calls.free_pinned, b.pinned);
}

}  // namespace
}  // namespace graft::test
