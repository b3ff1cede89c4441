// The parts of onnx.proto that inference needs, as plain structs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graft/graft.h"
#include "ir/graph.h"

namespace graft::onnx {

/// Of subgraphs and function calls, which are decoded, sorted and lowered by recursion.
constexpr int deepest_nesting = 32;

/// A tensor as the file holds it. The views point into the file.
struct StoredTensor {
  struct External {
    std::string location, offset, length;
  };

  std::string name;
  Ints shape;
  int64_t element_type = 0;
  std::optional<std::string_view> raw;
  std::vector<std::string_view> floats, doubles;  ///< Runs of elements.
  Ints integers;                                  ///< Also booleans, and the bits of halves.
  std::optional<External> external;
};

/// Stored until the model is known to be worth loading, and then read.
struct TensorProto {
  StoredTensor stored;
  Tensor tensor;
};

struct GraphProto;
class Translator;

struct Attribute {
  /// The numbers are those of onnx.proto, which has more.
  enum class Kind : int64_t { none, real, integer, text, tensor, graph, reals, integers, texts };

  std::string name;
  Kind kind = Kind::none;
  Ints integers;
  std::vector<double> reals;
  std::string text;
  std::vector<std::string> texts;
  std::unique_ptr<TensorProto> tensor;
  std::unique_ptr<GraphProto> graph;
  std::string reference;  ///< In a function: the caller's attribute that this one stands for.

  // Other front ends set these, for formats that are less strict than ONNX.
  bool is_any_number = false;  ///< Whether it is both in `integers` and, as f64, in `reals`.
  bool is_idle = false;        ///< Whether it has no effect unless a translator reads it.
};

struct NodeProto {
  /// Outside the standard domain, the op is "domain.Name".
  std::shared_ptr<const Origin> origin;
  std::string overload;
  /// An empty name stands for one that is left out.
  std::vector<std::string> inputs, outputs;
  std::vector<Attribute> attributes;
  std::string_view wire;  ///< As the file has it.
  /// Another front end has found it. Otherwise the op's name tells.
  const Translator* translator = nullptr;
};

struct ValueInfo {
  Port port;  ///< All but its element type.
  int64_t element_type = 0;
  bool is_container = false;  ///< A sequence, a map, an optional or a sparse tensor.
  std::string_view wire;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfo> inputs, outputs;
};

struct FunctionProto {
  GraphProto body;
  std::vector<Attribute> defaults;
  int64_t opset = 0;  ///< Of the standard domain; 0 if it is the model's.
};

struct ModelProto {
  GraphProto graph;
  int64_t opset = 0;  ///< Of the standard domain; 0 if the model does not use it.
  std::map<std::pair<std::string, std::string>, FunctionProto> functions;  ///< By op and overload.
};

/// Refuses bytes that are truncated, damaged or not ONNX. Skips over the weights unread.
ModelProto decode(std::string_view bytes);

}  // namespace graft::onnx
