// What loops need of sequences. Where a length is only known while running, the host does the work.
#pragma once

#include "import/onnx/call.h"

namespace graft::onnx {

/// An input that must be a sequence.
Item sequence_input(Call& c, size_t input);

Item length_of(Call& c, Item sequence);
Item element_of(Call& c, Item sequence, Value position);
/// With no position, at the end.
Item inserted(Call& c, Item sequence, Value x, Value position = {});
/// In place of an element, or just past the last.
Item written(Call& c, Item sequence, Value x, Value position);
Item concatenated(Call& c, Item sequence, int64_t axis, bool is_new_axis);
/// Along a new first axis. `if_empty` stands in for no elements, which cannot tell their type.
Item stacked(Call& c, Item sequence, Value if_empty);

extern const std::map<std::string, decltype(HostCall::function)> host_functions;

}  // namespace graft::onnx
