// Running graphs on devices, and comparing them with the reference.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "compile/compiler.h"
#include "runtime/executor.h"

namespace graft::test {

using Tensors = std::vector<Tensor>;

/// `usual`, unless GRAFT_TEST_SEEDS asks for more.
int seed_count(int usual);

/// Two threads, no fallback, and a kernel cache in the build folder, unless `more` says otherwise.
Settings settings(const std::map<std::string, std::string>& more = {});

/// The devices that run work-groups: "cuda", which is the double that CTest puts on the library
/// path, and "opencl_gpu" and "opencl_cpu", by the shape of their kernels.
Settings group_device(const std::string& name, std::map<std::string, std::string> more = {});
/// Why the device cannot be opened; empty if it can.
std::string absence(const Settings& settings);

/// Floats are quarters in [-2, 2], on which sums and products are exact. Integers are in [-3, 3].
Tensor seeded_tensor(DType dtype, const Ints& shape, std::mt19937& random);
Tensors seeded_inputs(const Graph& graph, const Ints& symbols, uint32_t seed);

/// A graph that is ready to run on one device.
class Compiled {
 public:
  Compiled(const Graph& graph, const Settings& settings, Rules rules = simplifying_rules());

  Tensors run(const Tensors& inputs, const Ints& symbols);
  Tensors run(const Tensors& inputs) { return run(inputs, program->graph.symbols().hints()); }

  Compiler compiler;
  std::shared_ptr<const Program> program;
};

/// Floats may differ by `tolerance` of the largest finite expected value, or of 1 if that is more.
testing::AssertionResult agree(const Tensors& actual, const Tensors& expected,
                               double tolerance = 1e-5);

/// Runs seeded inputs on the device and on `ref`.
testing::AssertionResult matches_reference(const Graph& graph, const Settings& settings,
                                           double tolerance = 1e-5);

}  // namespace graft::test
