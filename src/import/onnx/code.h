// An ONNX model as one list of instructions: functions are inlined, and subgraphs are joined by
// jumps. So a translation can pause anywhere, and only needs a position to go on from.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/attributes.h"
#include "import/pause.h"

namespace graft::onnx {

class Call;

/// An input or output that is left out.
constexpr Variable absent = -1;

/// Each variable is the output of one instruction. Those of a label come from a jump's inputs.
struct Instruction {
  enum class Kind {
    op,
    jump,  ///< Unless its first input is there and true. The others go to the label.
    label,
    loop_label,
  };

  Kind kind = Kind::op;
  std::shared_ptr<const Origin> origin;
  int64_t opset = 0;
  Variables inputs, outputs;
  std::vector<NamedAttribute> attributes;
  std::function<Items(Call&)> translate;
  size_t target = 0;  ///< The position of a jump's label.
};

/// It points into the model's protos.
struct Code {
  struct Declaration {
    std::string_view name;
    const TensorProto* weight = nullptr;
    size_t first = 0, last = 0;  ///< The positions at which it has to be kept.
  };

  std::vector<Instruction> instructions;
  std::vector<Declaration> variables;
  Variables outputs;
};

}  // namespace graft::onnx
