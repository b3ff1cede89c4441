// A Paddle program, from either of its formats. It is held in the structs of an ONNX graph, so that
// the two front ends share their control flow, their pauses and their training.
#pragma once

#include <string_view>

#include "import/onnx/proto.h"

namespace graft::paddle {

using onnx::Attribute;
using onnx::GraphProto;
using onnx::NodeProto;

/// Its ops are spelled as in Paddle 3, and may assign to a name more than once.
struct Program {
  GraphProto graph;
  /// Without their elements, and in no order.
  std::vector<onnx::StoredTensor> parameters;
  /// Those that the file says are not trained.
  std::vector<std::string> buffers;
};

bool looks_like_json_program(std::string_view bytes);
/// Paddle 3's format.
Program read_json(std::string_view bytes);
bool looks_like_pdmodel(std::string_view bytes);
Program read_pdmodel(std::string_view bytes);

/// Gives each assignment a name of its own. What a branch or a loop changes becomes its result.
void name_assignments_apart(GraphProto& graph);

// Pieces of programs.

/// Paddle's number for an element type, from a name such as "float32" or "t_f32"; or -1.
int64_t type_number(std::string_view name);
/// ONNX's number for Paddle's.
int64_t onnx_type(int64_t number);
/// With the axes that may vary as negative sizes.
onnx::ValueInfo declaration(std::string name, int64_t type, const Ints& shape);
onnx::ValueInfo named(std::string name);

/// Paddle mixes integers, floats and booleans freely, so this can be read as any of them.
Attribute numbers(std::string name, Ints integers, std::vector<double> reals, bool is_list);
Attribute text(std::string name, std::string text);
Attribute subgraph(std::string name, GraphProto graph);

/// `op` is the user's word for it, and `meaning` that of a translator: Paddle 3's, or else ONNX's.
NodeProto node(std::string op, std::string name, std::string_view meaning,
               std::vector<std::string> inputs, std::vector<std::string> outputs,
               std::vector<Attribute> attributes = {});
/// `body` takes the carried values, and gives whether to go on, and then their next values.
NodeProto loop(std::string name, std::string condition, std::vector<std::string> firsts,
               std::vector<std::string> lasts, GraphProto body);
NodeProto branch(std::string op, std::string name, std::string condition,
                 std::vector<std::string> outputs, GraphProto yes, GraphProto no);
Error too_deep();

}  // namespace graft::paddle
