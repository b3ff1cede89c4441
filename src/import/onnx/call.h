// One ONNX node, as its translator sees it.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "import/onnx/proto.h"

namespace graft::onnx {

class Scope;

/// "`what` is not supported", with a remedy.
Error unsupported(std::string_view what);

/// Notes which inputs and attributes are read. One that is not gets the node refused, so a
/// translator cannot overlook one, whichever opset adds it. What has no fallback is required.
class Call {
 public:
  Call(const NodeProto& node, const Scope& scope);

  Graph& graph() const;
  Symbols& symbols() const { return graph().symbols(); }
  int64_t opset() const;
  /// With those that nothing reads.
  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t index) const;

  bool has(size_t input) const;
  Value operator[](size_t input);
  /// At least one.
  Values inputs();
  /// An input that holds one element, without its axes.
  Value scalar(size_t input);

  // Inputs that decide a shape, and so must not depend on the data of the model's inputs.
  Shape sizes(size_t input);
  Size size(size_t input);
  /// These two give up on keeping the elements symbolic.
  Tensor known(size_t input);
  double number(size_t input);

  bool has(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, std::optional<int64_t> fallback = {});
  bool flag(std::string_view attribute, bool fallback = false);
  double real(std::string_view attribute, std::optional<double> fallback = {});
  Ints integers(std::string_view attribute, std::optional<Ints> fallback = {});
  std::vector<double> reals(std::string_view attribute);
  const std::string& text(std::string_view attribute);
  const std::vector<std::string>& texts(std::string_view attribute);
  /// The first of the choices is the default.
  std::string_view choice(std::string_view attribute,
                          std::initializer_list<std::string_view> choices);
  /// A number, or a list of them, is a tensor too.
  Tensor tensor(std::string_view attribute);
  /// Translates a subgraph that has no inputs, and gives its outputs.
  Values inlined(std::string_view attribute);

  // A list that older opsets give as an attribute, and newer ones as an input.
  bool has(std::string_view attribute, size_t input) const { return has(attribute) || has(input); }
  Shape sizes(std::string_view attribute, size_t input);
  /// Empty if there is neither.
  Ints axes(size_t input);

  /// For what cannot affect the results.
  void ignore(std::string_view attribute);
  void ignore(size_t input);

  void check_all_read() const;

 private:
  const Attribute& read(std::string_view name);
  const Attribute& read(std::string_view name, Attribute::Kind kind, std::string_view described);

  const NodeProto& node_;
  const Scope& scope_;
  std::vector<bool> inputs_read_, attributes_read_;
};

}  // namespace graft::onnx
