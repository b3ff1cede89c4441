#include "import/akg/call.h"

#include <algorithm>

#include "base/error.h"
#include "import/akg/padding.h"
#include "import/akg/translators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::akg {
namespace {

/// A float follows its sibling, whose type the selector may have changed.
Slot constant(Graph& graph, Desc desc, std::optional<DType> sibling) {
  const Tensor& value = *desc.value;
  if (is_float(desc.dtype)) desc.dtype = sibling.value_or(desc.dtype);
  const Tensor typed = is_float(desc.dtype)
                           ? tensor_of(desc.dtype, value.shape(), elements<double>(value))
                           : tensor_of_integers(desc.dtype, value.shape(), integers(value));
  return Slot::of_stored(desc, broadcast(graph.constant(typed), shape_of(desc.shape)));
}

}  // namespace

Call::Call(const Kernel& kernel, const Step& step, Graph& graph, std::vector<Slot>& slots)
    : kernel(kernel),
      graph(graph),
      result(kernel.tensors[step.result]),
      step_(step),
      slots_(slots) {
  std::optional<DType> sibling;
  for (const TensorId id : step.operands)
    if (const Desc& desc = kernel.tensors[id]; !desc.value && is_float(desc.dtype))
      sibling = desc.dtype;
  for (const TensorId id : step.operands) {
    const Desc& desc = kernel.tensors[id];
    operands_.push_back(desc.value ? constant(graph, desc, sibling) : slots[id]);
  }
}

void Call::check_complex() const {
  const bool takes = step_.translator->has(takes_complex);
  const bool gives = step_.translator->has(gives_complex);
  auto check = [](const Desc& desc, bool expected) {
    if (desc.complex == expected) return;
    throw bad_input("'{}' must {}be complex, but is {}", desc.name, expected ? "" : "not ", desc)
        .remedy("take a complex tensor apart with CReal and CImag, and make one with Complex");
  };
  for (const Slot& operand : operands_) check(operand.desc, takes);
  check(result, gives);
}

void Call::translate() {
  const Translator& op = *step_.translator;
  check_complex();
  if (op.view == View::elements) {
    viewed_ = line_up(operands_);
  } else {
    for (const Slot& operand : operands_)
      viewed_.push_back(op.view == View::stored ? operand.stored : operand.logical);
  }
  const Value value = op.translate(*this);
  const bool only_rounds = is_float(value.dtype()) && is_float(result.dtype);
  if (value.dtype() != result.dtype && !only_rounds && !op.has(converts))
    throw bad_input("'{}' is declared as {}, but would be {}", result.name, result.type_name(),
                    spelling(value.dtype()))
        .remedy("correct its data_type, or add a Cast");
  slots_[step_.result] = settle(cast(value, result.dtype));
}

Values Call::line_up(std::span<const Slot> operands) {
  lined_up_.assign(operands.begin(), operands.end());
  return lined_up(operands, result);
}

/// The op moves the masks as it moved the elements. What it adds is the same whatever it is given.
Value Call::moved_mask() {
  const Translator& op = *step_.translator;
  const auto moved =
      std::span(operands_).first(op.signature.most == Signature::any ? operands_.size() : 1);
  if (std::ranges::none_of(moved, has_padding)) return {};
  for (size_t i = 0; i < moved.size(); ++i) viewed_[i] = mask_of(moved[i]);
  const Value given_masks = op.translate(*this);
  for (size_t i = 0; i < moved.size(); ++i)
    viewed_[i] = broadcast(scalar(graph, DType::i32, 1), viewed_[i].shape());
  return cast(equal(given_masks, op.translate(*this)), DType::i32);
}

Slot Call::settle(Value value) {
  const Translator& op = *step_.translator;
  const auto in_slot = op.view == View::stored ? Slot::of_stored : Slot::of_logical;
  if (kernel.tensors[step_.result].ori_shape) return in_slot(result, value);
  if (op.has(moves)) {
    const Slot& x = slot(0);
    if (value == x.stored && x.desc.ori_shape && !x.mask && result.format == x.desc.format &&
        result.shape == x.desc.shape) {
      result.ori_shape = x.desc.ori_shape;
      result.ori_format = x.desc.ori_format;
      return {result, x.stored, x.logical};
    }
    mask = moved_mask();
  }
  const Slot plain = in_slot(result, value);
  return mask ? masked(plain, in_slot(plain.desc, broadcast(mask, value.shape())).stored)
              : masked_like(plain, lined_up_);
}

void Call::assign(size_t i, const Slot& contents) {
  if (slot(i).desc.value)
    throw bad_input("it cannot overwrite the constant '{}'", slot(i).desc.name)
        .remedy("make that an input of the kernel");
  // AKG may take a Reshape of an input for the input itself. Here it is a copy.
  if (std::ranges::count(kernel.inputs, step_.operands[i]) == 0)
    throw bad_input("it cannot overwrite '{}', which is no input of the kernel", slot(i).desc.name)
        .remedy("assign to the input itself, and reshape the new value if need be");
  Slot& target = slots_[step_.operands[i]];
  target = contents;
  target.assigned = true;
}

std::optional<JsonValue> Call::find(std::string_view attribute) const {
  const auto found = step_.attributes.find(attribute);
  return found == step_.attributes.end() ? std::nullopt : std::optional(found->second);
}

JsonValue Call::at(std::string_view attribute) const {
  if (std::optional<JsonValue> found = find(attribute)) return *std::move(found);
  throw bad_input("it needs the attribute '{}'", attribute).remedy("add it to \"attr\"");
}

Ints Call::integers(std::string_view attribute, std::optional<Ints> otherwise) const {
  return otherwise && !find(attribute) ? *otherwise : read_integers(at(attribute));
}

int64_t Call::integer(std::string_view attribute, std::optional<int64_t> otherwise) const {
  if (otherwise && !find(attribute)) return *otherwise;
  const Ints numbers = integers(attribute);
  if (numbers.size() != 1) throw at(attribute).mistaken_for("one number");
  return numbers[0];
}

bool Call::flag(std::string_view attribute) const {
  return find(attribute) && at(attribute).boolean();
}

}  // namespace graft::akg
