#include "support.h"

#include <cmath>
#include <filesystem>
#include <future>

namespace graft::test {

int seed_count(int usual) {
  const char* asked = std::getenv("GRAFT_TEST_SEEDS");
  return asked != nullptr ? std::max(usual, std::stoi(asked)) : usual;
}

Settings settings(const std::map<std::string, std::string>& more) {
  const auto build = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  const char* threads = std::getenv("GRAFT_TEST_THREADS");
  Options options{{"device", "cpu"},
                  {"threads", threads != nullptr ? threads : "2"},
                  {"fallback", "error"},
                  {"cache_dir", build / "test-cache"}};
  for (const auto& [name, value] : more) options.set(name, value);
  return Settings(options);
}

Settings group_device(const std::string& name, std::map<std::string, std::string> more) {
  more.insert({{"device", name.substr(0, name.find('_'))}, {"provider", "generated"}});
  if (name != "cuda") more["opencl.shape"] = name.substr(name.find('_') + 1);
  return settings(more);
}

std::string absence(const Settings& settings) {
  try {
    const Compiler probe(settings);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Tensor seeded_tensor(DType dtype, const Ints& shape, std::mt19937& random) {
  Tensor tensor(dtype, shape);
  std::vector<double> numbers(tensor.count());
  for (double& number : numbers)
    number = is_float(dtype)           ? (static_cast<int>(random() % 17) - 8) / 4.0
             : dtype == DType::boolean ? static_cast<int>(random() % 2)
                                       : static_cast<int>(random() % 7) - 3;
  assign(tensor, numbers);
  return tensor;
}

Tensors seeded_inputs(const Graph& graph, const Ints& symbols, uint32_t seed) {
  std::mt19937 random(seed);
  Tensors inputs;
  for (const Value input : graph.inputs())
    inputs.push_back(seeded_tensor(input.dtype(), evaluate(input.shape(), symbols), random));
  return inputs;
}

Compiled::Compiled(const Graph& graph, const Settings& settings, Rules rules)
    : compiler(settings, std::move(rules)), program(compiler.compile(graph)) {
  verify(program->graph);
}

Tensors Compiled::run(const Tensors& inputs, const Ints& symbols) {
  return execute(Binding(program, symbols), inputs).outputs;
}

testing::AssertionResult agree(const Tensors& actual, const Tensors& expected, double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the counts differ";
  for (size_t t = 0; t < actual.size(); ++t) {
    auto differs = [&](const auto& got, const auto& wanted, const std::string& where) {
      return testing::AssertionFailure()
             << sformat("output {}{} is {}, not {}", t, where, got, wanted);
    };
    if (describe(actual[t]) != describe(expected[t]))
      return differs(describe(actual[t]), describe(expected[t]), "");
    if (!is_float(actual[t].dtype())) {
      const std::vector<Wide> got = elements<Wide>(actual[t]), wanted = elements<Wide>(expected[t]);
      if (const auto [a, b] = std::ranges::mismatch(got, wanted); a != got.end())
        return differs(*a, *b, sformat("[{}]", a - got.begin()));
      continue;
    }
    const std::vector<double> got = elements<double>(actual[t]);
    const std::vector<double> wanted = elements<double>(expected[t]);
    double largest = 1;
    for (const double number : wanted)
      if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
    for (size_t i = 0; i < got.size(); ++i)
      if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i])) &&
          !(std::abs(got[i] - wanted[i]) <= tolerance * largest))
        return differs(got[i], wanted[i], sformat("[{}]", i));
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_reference(const Graph& graph, const Settings& settings,
                                           double tolerance) {
  const Tensors inputs = seeded_inputs(graph, graph.symbols().hints(), 1);
  // A kernel that does not compile is only warned of, and the next provider hides it.
  testing::internal::CaptureStderr();
  auto compiling = std::async(std::launch::deferred,
                              [&] { return std::make_unique<Compiled>(graph, settings); });
  compiling.wait();
  if (const std::string said = testing::internal::GetCapturedStderr(); !said.empty())
    return testing::AssertionFailure() << said;
  return agree(compiling.get()->run(inputs),
               Compiled(graph, test::settings({{"device", "ref"}})).run(inputs), tolerance);
}

}  // namespace graft::test

/// PoCL loses its pass manager on compiling a first kernel, even where every handle is released.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libpocl.so\n";
}
