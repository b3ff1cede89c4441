// One ONNX node, as its translator sees it.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/code.h"

namespace graft::onnx {

class Scope;
struct Lesson;

/// Notes which inputs are read, as it does for the attributes.
class Call : public Attributes {
 public:
  Call(const Instruction& node, Scope& scope);

  Graph& graph() const;
  Symbols& symbols() const { return graph().symbols(); }
  /// Null outside of a trainer.
  Lesson* lesson() const;
  const std::string& op() const { return node_.origin->op; }
  int64_t opset() const { return node_.opset; }
  /// With those that nothing reads.
  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t index) const;

  using Attributes::has;
  bool has(size_t input) const;
  Value operator[](size_t input);
  /// An input that may be a sequence or an optional.
  Item item(size_t input);
  /// At least one.
  Values inputs();
  /// An input that holds one element, without its axes.
  Value scalar(size_t input);

  // Inputs that decide a shape. If one depends on data, the model is run up to here, and the
  // translator is then called again.
  Shape sizes(size_t input);
  Size size(size_t input);
  /// These two give up on keeping the elements symbolic.
  Tensor known(size_t input);
  double number(size_t input);

  /// The same for integers that the translator computes, which it must do in `once`.
  Shape sizes_of(Value integers);
  Size size_of(Value integer) { return sizes_of(integer)[0]; }
  /// When the translator is called again, this gives what `compute` gave the first time.
  Values once(const std::function<Values()>& compute);
  /// A u64 that is new each time the model gets here.
  Value entropy();
  /// Has the host compute the node's one result, while the model runs.
  Item on_host(decltype(HostCall::function) function, Ints attributes, Items arguments);

  /// The first `count` results of ONNX's op, in this node's opset. A null input is left out.
  Values delegate(std::string_view op, const Values& inputs, std::vector<NamedAttribute> attributes,
                  size_t count);

  // A list that older opsets give as an attribute, and newer ones as an input.
  bool has(std::string_view attribute, size_t input) const { return has(attribute) || has(input); }
  Shape sizes(std::string_view attribute, size_t input);
  /// Empty if there is neither.
  Ints axes(size_t input);

  using Attributes::ignore;
  void ignore(size_t input);

  void check_all_read() const;

 private:
  std::string_view name(size_t input) const;
  Shape sizes_in(Value x);
  Tensor elements_of(Value x);

  const Instruction& node_;
  Scope& scope_;
  std::vector<bool> inputs_read_;
  size_t onces_ = 0;
  const Values* given_ = nullptr;  ///< By `delegate`, in place of variables.
};

/// The host's part of `Call::entropy`.
Datum draw_entropy(const Ints& attributes, Data arguments);

}  // namespace graft::onnx
