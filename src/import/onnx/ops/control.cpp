// Control flow that is decided while translating.
#include "import/onnx/translators.h"

namespace graft::onnx {
namespace {

/// A condition on sizes leaves a guard, so sizes that take the other branch are translated anew.
Values branch(Call& c) {
  const bool holds = c.number(0) != 0;
  c.ignore(holds ? "else_branch" : "then_branch");
  return c.inlined(holds ? "then_branch" : "else_branch");
}

constexpr Translator table[] = {
    {"Identity", [](Call& c) { return c[0]; }},
    {"If", branch},
};

}  // namespace

Translators control_ops() { return table; }

}  // namespace graft::onnx
