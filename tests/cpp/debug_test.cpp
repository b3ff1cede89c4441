// Faults that only the engine's own code can have, and a life cycle under the sanitizers.
#include <malloc.h>

#include <filesystem>
#include <thread>

#include "export/onnx.h"
#include "ir/text.h"
#include "random_graph.h"
#include "runtime/debug/excerpt.h"
#include "runtime/debug/inspector.h"
#include "runtime/debug/shrink.h"
#include "runtime/workshop.h"
#include "support.h"

namespace graft::test {
namespace {

constexpr std::string_view cube = R"(
  %x = input(name="x") : f32[50]
  %three = constant(value=f32[] 3) : f32[]
  %e = exp(%x)
  %y = pow(%e, %three)
  output "y" = %y
)";

TEST(Diff, NamesAWrongRewrite) {
  Rules rules = simplifying_rules();
  std::ranges::find(rules, "cube", &Rule::name)->replacement = pattern::x * pattern::x;
  Workshop workshop(settings({{"diff", "ref"}}), rules);
  try {
    workshop.compile(from_text(cube), workshop.inspector->reviewer());
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("the rewrite 'cube'"), std::string::npos);
  }
  EXPECT_EQ(workshop.inspector->reproducer().value_or(Reproducer()).inputs.size(), 1);

  Workshop mended(settings({{"diff", "ref"}, {"switches", "cube=off"}}), rules);
  mended.compile(from_text(cube), mended.inspector->reviewer());
}

TEST(Diff, ShrinksAPatternToWhatSetsItsRewriteOff) {
  const Graph whole = from_text(R"(
    %q = input(name="q") : f32[3,4]
    %k = input(name="k") : f32[4,5]
    %mask = input(name="mask") : f32[3,5]
    %v = input(name="v") : f32[5,4]
    %half = constant(value=f32[] 0.5) : f32[]
    %scaled = mul(%q, %half)
    %product = matmul(%scaled, %k)
    %scores = add(%product, %mask)
    %weights = softmax(%scores, axis=1)
    %values = tanh(%v)
    %y = matmul(%weights, %values)
    output "y" = %y
  )");
  const Graph least =
      shrunk(excerpt(whole.inputs(), {whole.outputs[0].value}, {}), [](const Graph& part) {
        bool has_fired = false;
        rewrite(part, raising_rules(),
                [&](const Firing& firing) { has_fired |= firing.rule == "attention"; });
        return has_fired;
      });
  std::vector<std::string_view> ops;
  for (const Node& node : least.nodes()) ops.push_back(node.op->name);
  std::ranges::sort(ops);
  EXPECT_EQ(join(ops), "input, input, input, matmul, matmul, softmax");
}

TEST(Diff, ClearsRandomGraphs) {
  Workshop workshop(settings({{"diff", "ref"}}));
  for (int seed = 0; seed < seed_count(200) / 10; ++seed) {
    const Graph graph = random_graph(seed);
    SCOPED_TRACE(sformat("seed {}\n{}", seed, to_text(graph)));
    const Ints& symbols = graph.symbols().hints();
    const Binding binding(workshop.compile(graph, workshop.inspector->reviewer()), symbols);
    Inspection inspection(*workshop.inspector, "", 0, false);
    execute(binding, seeded_inputs(graph, symbols, seed),
            {.witness = [&](Scene& scene) { inspection.witness(scene); }});
  }
  EXPECT_GT(workshop.inspector->kernels_checked, 0);
}

size_t entries_in(const char* folder) {
  const std::filesystem::directory_iterator entries(folder);
  return std::distance(begin(entries), end(entries));
}

// The simulator aborts if it is closed with anything left on it.
TEST(LifeCycle, LeaksNothingOverAThousandCyclesFromEightThreads) {
  const std::string model = to_onnx(from_text(cube));
  const Tensor x = tensor_of(DType::f32, {50}, std::vector<double>(50, 0));
  const auto cycle = [&](int turn) {
    Options options{{"fallback", "error"}, {"cache_dir", settings().cache_dir}};
    if (turn % 2 == 0) options.set("device", "simnpu").set("simnpu.delay", "0");
    turn % 3 == 0 ? initialize_async(options).get() : initialize(options);
    const Session session(std::as_bytes(std::span(model)), options);
    const Tensors y = turn % 5 == 0 ? session.run_async({{"x", x}}).get() : session.run({{"x", x}});
    EXPECT_EQ(elements<double>(y[0])[0], 1);
    finalize();
  };
  const auto leftovers = [&](int cycles) {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 8; ++thread)
      threads.emplace_back([&] {
        for (int turn = 0; turn < cycles / 8; ++turn) cycle(turn);
      });
    threads.clear();
    return std::pair(entries_in("/proc/self/fd"), mallinfo2().uordblks);
  };
  const auto [files, bytes] = leftovers(80);
  const auto [later_files, later_bytes] = leftovers(1000);
  EXPECT_EQ(later_files, files);
  EXPECT_LT(later_bytes, bytes + 32'000);
  EXPECT_THROW(finalize(), Error);
}

TEST(LifeCycle, AStopEndsARun) {
  const std::string model = to_onnx(from_text(cube));
  const Session session(std::as_bytes(std::span(model)), {{"device", "ref"}});
  const std::stop_source stop;
  const std::map<std::string, Tensor> feed = {
      {"x", tensor_of(DType::f32, {50}, std::vector<double>(50))}};
  session.run_async(feed, {.stop = stop.get_token()}).get();
  stop.request_stop();
  EXPECT_THROW(session.run_async(feed, {.stop = stop.get_token()}).get(), Error);
}

}  // namespace
}  // namespace graft::test
