// Follows a model's instructions, and has each op's translator add to our graph.
#pragma once

#include "import/onnx/code.h"
#include "import/onnx/lesson.h"

namespace graft::onnx {

/// Thrown at a translator that asks for elements which only a run can tell.
struct NotYetKnown {
  Values unknowns;
  std::optional<HostCall> call;  ///< Its result is what the next `Call::once` gives.
};

/// What the variables hold, from one pause to the next.
class Scope {
 public:
  Scope(const Code& code, Graph& graph, State state, Lesson* lesson);

  /// Gives no pause once it has reached the end.
  std::optional<Pause> translate();
  Item operator[](Variable variable) const;

  const Code& code;
  Graph& graph;
  Lesson* const lesson;  ///< Null outside of a trainer.
  /// Of the current instruction: see `Call::once` and `Call::on_host`.
  std::vector<Values> kept;
  std::optional<HostCall> host_call;

 private:
  std::optional<Pause> step(const Instruction& instruction);
  std::optional<Pause> jump(const Instruction& instruction);
  State live_state();

  State state_;
};

}  // namespace graft::onnx
