// A row of the table, made into a graph and its operands.
#pragma once

#include "compile/program.h"
#include "inspect/conform/numbers.h"

namespace graft::conform {

using Tensors = std::vector<Tensor>;

enum class Fill { ordinary, hard, bad_index };

class Sample {
 public:
  struct Spec {
    std::string expression;  ///< See table.h.
    DType dtype;
    Ints sizes;
    Fill fill = Fill::ordinary;
  };

  /// The weights do not depend on the sizes or the fill, so one kernel serves all of those.
  explicit Sample(Spec spec, uint64_t seed = 0);

  /// The graph that a provider gets. Its weights are constants, and its sizes may be symbols.
  Graph offered(bool varying) const;
  /// The operands that are not weights.
  Tensors inputs() const;
  /// The expression, with its type and sizes.
  std::string str() const;

  const Spec spec;
  /// Of fixed sizes, and with an input for each operand: as written, and in primitives.
  Graph graph, primitives;
  Tensors operands;
  /// What a kernel has to report.
  Status status{};

 private:
  struct Role {
    Spread spread = Spread::usual;
    bool is_weight = false;
  };

  static Graph parse(const std::string& expression, const Ints& symbols, std::vector<Role>& roles);
  Tensor draw_indices(const Node& picking, uint64_t seed);
  void harden(const Tensors& tensors, uint64_t seed) const;

  std::vector<Role> roles_;
};

}  // namespace graft::conform
