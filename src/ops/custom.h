// Ops that users register while the program runs. A node holds the name of one, and its attributes.
#pragma once

#include <functional>
#include <memory>

#include "graft/custom.h"
#include "ir/graph.h"

namespace graft {

struct Custom {
  /// An attribute.
  struct Setting {
    std::string name;
    double fallback;
    bool is_whole;
  };
  /// What the kernels are written for.
  struct Example {
    DType dtype;
    std::vector<std::string> axes;  ///< A number, a name, or as the first, "..." for any axes.

    /// The sizes of such an operand, with those that "..." stands for as one.
    Shape folded(const Shape& shape) const;
  };
  /// From values and the attributes, in the values' graph.
  using Rule = std::function<Values(const Values&, const std::vector<double>&)>;

  /// Checks the texts, and makes rules of the formulas.
  explicit Custom(CustomOp texts);

  CustomOp texts;
  std::vector<std::string> operands, results;
  std::vector<Setting> settings;
  std::vector<Example> examples;  ///< Of the operands.
  Rule decomposition, type_rule;
  /// It gets the operands, the results, and the results' gradients.
  Rule gradient;

  /// Whether they are like the examples.
  bool kernels_suit(const Values& given) const;
  bool has_kernel() const { return !texts.vector_kernel.empty() || !texts.group_kernel.empty(); }
};

void register_custom(Custom op);
/// By the name that a model has for it, with or without a domain. Null if there is none.
std::shared_ptr<const Custom> find_custom(std::string_view name);
std::vector<std::shared_ptr<const Custom>> all_custom();

Values apply_custom(const Custom& op, const Values& operands, const std::vector<double>& settings);

/// The attributes of the ops below.
struct CustomCall {
  std::string name;
  std::string settings;  ///< Numbers, with spaces between them.

  std::shared_ptr<const Custom> definition() const;
  std::vector<double> numbers() const;
};

namespace op {
extern const Op custom;
/// One that has no decomposition.
extern const Op custom_kernel;
}  // namespace op

inline bool is_custom(const Op& each) {
  return &each == &op::custom || &each == &op::custom_kernel;
}

}  // namespace graft
