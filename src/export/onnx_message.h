// The wire format of an ONNX model, written as it comes.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace graft::exporting {

using Name = std::string;
using Names = std::vector<Name>;

struct Body {
  std::string bytes;
};

struct Attribute {
  std::string_view name;
  std::variant<int64_t, double, Ints, std::string, Body> value;
};
using Attributes = std::vector<Attribute>;

/// A size, or the name of one that varies.
using Axis = std::variant<int64_t, std::string>;

/// The number of a type in ONNX.
int64_t element_type(DType dtype);

class Message {
 public:
  /// The fields of a graph that give a value's type.
  enum class Role { input = 11, output = 12, inner = 13 };

  /// It makes up no name that is `taken`. `room` is for the bytes of the initializers.
  explicit Message(std::set<Name> taken = {}, size_t room = 0);
  ~Message();

  Name fresh_name();
  /// Gives the name of the last result.
  Name node(std::string_view op, const Names& operands, const Attributes& attributes = {},
            Names results = {});
  /// Until `end_loop`, all goes into the body of a loop.
  void begin_loop();
  void end_loop(const Names& operands, const Names& results);
  Name initializer(const Tensor& tensor, Name name = {});
  void declare(Role role, const Name& name, DType dtype, const std::vector<Axis>& axes);
  std::string finish() &&;

 private:
  struct Writers;

  std::set<Name> taken_;
  int names_made_ = 0;
  std::string bytes_;
  std::unique_ptr<Writers> writers_;
};

}  // namespace graft::exporting
