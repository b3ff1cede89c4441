// How the node of a custom op follows its definition.
#include "ops/custom.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "ops/apply.h"
#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

Values follow(const Custom& op, const Custom::Rule& rule, std::string_view what,
              const Values& given, const std::vector<double>& settings, size_t count) try {
  const Values results = rule(given, settings);
  if (results.size() != count)
    throw bad_input("it gives {} values, where {} are needed", results.size(), count);
  return results;
} catch (const Error& error) {
  throw error.at(sformat("the {} of '{}'", what, op.texts.name));
}

void check_operands(const Custom& op, size_t count) {
  if (count != op.operands.size())
    throw bad_input("'{}' takes the operands {}, but gets {}", op.texts.name, join(op.operands),
                    count);
}

struct Called : CustomCall {
  /// The rule is applied in a graph of its own, which is thrown away.
  Types infer(Symbols& symbols, std::span<const Type> types) const {
    const std::shared_ptr<const Custom> op = definition();
    check_operands(*op, types.size());
    Graph scratch(std::shared_ptr<Symbols>(std::shared_ptr<void>(), &symbols));
    Values operands;
    for (size_t i = 0; i < types.size(); ++i)
      operands.push_back(scratch.input(op->operands[i], {types[i].dtype, types[i].shape}));
    const Custom::Rule& rule = op->type_rule ? op->type_rule : op->decomposition;
    if (!rule) return Types(op->results.size(), operands[0].type());
    Types results;
    for (const Value y : follow(*op, rule, op->type_rule ? "type rule" : "decomposition", operands,
                                numbers(), op->results.size()))
      results.push_back(y.type());
    return results;
  }

  Values gradient(std::span<const Value> given) const {
    const std::shared_ptr<const Custom> op = definition();
    if (!op->gradient && op->decomposition) return {};
    if (!op->gradient)
      throw bad_input("'{}' has neither a gradient nor a decomposition", name)
          .remedy("register one");
    Values all(given.begin(), given.end());
    const size_t results = op->results.size();
    for (size_t i = all.size() - results; i < all.size(); ++i)
      if (!all[i]) all[i] = zeros(all[i - results], all[i - results].shape());
    Values gradients = follow(*op, op->gradient, "gradient", all, numbers(), op->operands.size());
    for (size_t i = 0; i < gradients.size(); ++i) {
      Value& dx = gradients[i];
      if (!dx || !is_float(all[i].dtype())) {
        dx = {};
      } else {
        dx = broadcast(cast(dx, all[i].dtype()),
                       check::broadcast(dx.graph().symbols(), dx.shape(), all[i].shape()));
      }
    }
    return gradients;
  }
};

struct Composite : Called {
  Values decompose(std::span<const Value> given) const {
    const std::shared_ptr<const Custom> op = definition();
    const Values operands(given.begin(), given.end());
    Values results =
        follow(*op, op->decomposition, "decomposition", operands, numbers(), op->results.size());
    if (!op->type_rule) return results;
    const Values declared = op->type_rule(operands, numbers());
    for (size_t i = 0; i < results.size(); ++i) {
      check::same_dtype(results[i].type(), declared[i].type());
      check::same_shape(results[i].graph().symbols(), results[i].type(), declared[i].type());
    }
    return results;
  }
};

struct Opaque : Called {
  void evaluate(std::span<const Tensor> /*operands and results*/) const {
    throw bad_input("'{}' has no decomposition, so only its kernels can compute it", name)
        .remedy(
            "register a decomposition too; or use the device cpu, and operands like those of its "
            "example that are not all constants");
  }
};

}  // namespace

const Op op::custom = define<Composite>("custom", Op::Kind::composite, "name", "settings");
const Op op::custom_kernel = define<Opaque>("custom_kernel", Op::Kind::serial, "name", "settings");

Shape Custom::Example::folded(const Shape& shape) const {
  if (axes.empty() || axes[0] != "...") return shape;
  const auto rest = shape.end() - (std::ssize(axes) - 1);
  Shape sizes = {product(Shape(shape.begin(), rest))};
  sizes.insert(sizes.end(), rest, shape.end());
  return sizes;
}

bool Custom::kernels_suit(const Values& given) const {
  std::map<std::string, Shape> named;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& [dtype, axes] = examples[i];
    const Shape& shape = given[i].shape();
    const bool is_open = !axes.empty() && axes[0] == "...";
    if (given[i].dtype() != dtype ||
        (is_open ? shape.size() + 1 < axes.size() : shape.size() != axes.size()))
      return false;
    auto next = shape.begin();
    for (const std::string& axis : axes) {
      const Shape own(next, next + (axis == "..." ? std::ssize(shape) + 1 - std::ssize(axes) : 1));
      next += std::ssize(own);
      const Shape first = std::isdigit(axis[0]) != 0 ? Shape{std::stoll(axis)} : own;
      const auto equal = [&](const Size& a, const Size& b) {
        return given[i].graph().symbols().equal(a, b);
      };
      if (!std::ranges::equal(named.emplace(axis, first).first->second, own, equal)) return false;
    }
  }
  return true;
}

std::shared_ptr<const Custom> CustomCall::definition() const {
  if (std::shared_ptr<const Custom> found = find_custom(name)) return found;
  throw bad_input("the custom op '{}' is not registered", name);
}

std::vector<double> CustomCall::numbers() const {
  std::vector<double> all;
  for (const std::string& word : split_list(settings, ' '))
    all.push_back(std::strtod(word.c_str(), nullptr));
  return all;
}

Values apply_custom(const Custom& op, const Values& operands, const std::vector<double>& settings) {
  check_operands(op, operands.size());
  for (size_t i = 0; i < settings.size(); ++i)
    if (op.settings[i].is_whole &&
        !(std::abs(settings[i]) < 0x1p53 && std::fmod(settings[i], 1) == 0))
      throw bad_input("the attribute '{}' must be an integer, as its default is, not {}",
                      op.settings[i].name, settings[i]);
  return operands[0]
      .graph()
      .add(op.decomposition ? op::custom : op::custom_kernel, operands,
           {op.texts.name, join(settings, " ")})
      .results();
}

}  // namespace graft
