// The parts of Paddle's framework.proto that a saved model needs, as plain structs.
#pragma once

#include <map>

#include "import/paddle/program.h"

namespace graft::paddle {

using Slots = std::map<std::string, std::vector<std::string>, std::less<>>;

struct OpDesc {
  std::string type;
  /// An attribute that names variables counts as an input.
  Slots inputs, outputs;
  std::vector<Attribute> attributes;
};

struct TensorDesc {
  int64_t type = 0;
  Ints shape;
};

struct VarDesc {
  enum class Kind : int64_t { tensor = 7, array = 13 };

  Kind kind{};
  TensorDesc tensor;
  bool is_saved = false, is_detached = false;
};

struct BlockDesc {
  std::map<std::string, VarDesc> variables;
  std::vector<OpDesc> ops;
};

struct ProgramDesc {
  std::vector<BlockDesc> blocks;
  int64_t version = 0;  ///< 2006002 for Paddle 2.6.2, and 0 for a build between releases.
};

ProgramDesc decode_program(std::string_view bytes);
/// Throws a `protozero::exception` if it is malformed.
TensorDesc decode_tensor_desc(std::string_view message);

/// Adds the op to a block, as the nodes that Paddle 3 would have for it.
void add_respelled(OpDesc op, GraphProto& block);

}  // namespace graft::paddle
