// A device that is trusted, and its verdict on what another has computed.
#pragma once

#include <optional>

#include "compile/compiler.h"

namespace graft {

using Tensors = std::vector<Tensor>;

/// For graphs of fixed sizes.
Tensors run_once(const std::shared_ptr<const Program>& program, const Tensors& inputs);

/// With nothing of the user's that changes numbers, or looks at runs.
Settings plain_settings(Settings settings, const std::string& device);

/// What rounding cannot explain.
struct Mismatch {
  Ints index;  ///< Of the worst element.
  double actual = 0, expected = 0;
  int64_t count = 0, total = 0;
  bool is_overflow = false;  ///< Whether the expected number is too large for the output's type.

  /// "3.5 at [0,2], where 'cpu' gives 1.2 (...)".
  std::string told(const std::string& reference) const;
};

struct Leniency {
  double factor = 1;  ///< On the tolerance.
  /// A type that the work may have been done in, although the graph does not show it.
  DType narrowest = DType::f64;
  bool ignores_non_finite = false;
};

/// Many threads may use it.
class Oracle {
 public:
  Oracle(const Settings& settings, const std::string& device);

  std::string name() const { return compiler_.device().name(); }
  Tensors run(const Graph& graph, const Tensors& inputs);
  /// By value id. Halves are wide.
  Tensors all_values(const Graph& graph, const Tensors& inputs);

  /// An element is right if it is near the reference's, or no further off than noise of the size of
  /// a rounding takes that. The noise tells a sum that cancels, or a tie, from a fault.
  std::optional<Mismatch> judge(const Graph& graph, const Tensors& inputs, const Tensors& actual,
                                const Leniency& leniency = {});

 private:
  /// For each element of each output: how far it strays from `expected`.
  std::vector<std::vector<double>> spreads(const Graph& wide, const Tensors& inputs,
                                           const Tensors& expected, double noise);

  Compiler compiler_;
  std::map<uint64_t, std::shared_ptr<const Program>> programs_;
};

}  // namespace graft
