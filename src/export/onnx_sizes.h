// Symbolic sizes in an ONNX model, which can only learn them from the shapes of its inputs.
#pragma once

#include <map>
#include <set>

#include "export/onnx_message.h"
#include "ir/symbols.h"

namespace graft::exporting {

class Sizes {
 public:
  /// With `all_fixed`, every symbol stands for its hint.
  Sizes(Message& out, const Symbols& symbols, bool all_fixed)
      : out_(out), symbols_(symbols), all_fixed_(all_fixed) {}

  void note_input(const Name& name, const Shape& shape);

  Shape bound(const Shape& shape) const;
  /// For the declaration of a type. Equal sizes have one name.
  std::vector<Axis> axes(const Shape& shape);
  /// An i64 vector.
  Name list(const Shape& sizes);
  /// An i64 scalar.
  Name scalar(const Size& size);

  /// The symbols that were needed and that no input shows, so that their hints were written.
  const std::set<Size>& assumed() const { return assumed_; }

 private:
  Name constant(const Ints& numbers);
  // These give a vector of one.
  Name single(const Size& size);
  Name compute(const Size& size);
  Name compute(const Size::Atom& atom);

  Message& out_;
  const Symbols& symbols_;
  const bool all_fixed_;
  std::map<Size, std::pair<Name, int64_t>> shown_;  ///< By which input, and on which axis.
  std::map<Size, Name> computed_;
  std::map<Size, std::string> labels_;
  std::set<Size> assumed_;
};

}  // namespace graft::exporting
