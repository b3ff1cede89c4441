// One op of a kernel, as its translator sees it.
#pragma once

#include "import/akg/kernel.h"
#include "import/akg/slot.h"

namespace graft::akg {

class Call {
 public:
  /// `slots` has an entry for each of the kernel's tensors, of which the op's operands are filled.
  Call(const Kernel& kernel, const Step& step, Graph& graph, std::vector<Slot>& slots);

  /// Fills the slot of the result.
  void translate();

  /// An operand, in the view that the translator asks for.
  Value operator[](size_t i) const { return viewed_.at(i); }
  const Values& operands() const { return viewed_; }
  const Slot& slot(size_t i) const { return operands_.at(i); }
  /// Lines operands up with the result, which then has padding where they do.
  Values line_up(std::span<const Slot> operands);
  /// Overwrites an operand, for the ops that follow and for the caller.
  void assign(size_t i, const Slot& contents);

  std::optional<JsonValue> find(std::string_view attribute) const;
  /// Refuses an attribute that is missing, as do the others when they have no `otherwise`.
  JsonValue at(std::string_view attribute) const;
  Ints integers(std::string_view attribute, std::optional<Ints> otherwise = {}) const;
  int64_t integer(std::string_view attribute, std::optional<int64_t> otherwise = {}) const;
  /// False if it is missing.
  bool flag(std::string_view attribute) const;

  const Kernel& kernel;
  Graph& graph;
  /// A translator may add what it knows of the tiling.
  Desc result;
  /// It may also give a mask of the padding in its result, in the view that it has of that.
  Value mask;

 private:
  void check_complex() const;
  Value moved_mask();
  Slot settle(Value value);

  const Step& step_;
  std::vector<Slot>& slots_;
  std::vector<Slot> operands_, lined_up_;
  Values viewed_;
};

}  // namespace graft::akg
