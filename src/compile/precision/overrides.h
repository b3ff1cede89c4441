// What users say of single ops and nodes: in `precision_ops`, and in Ascend's two kinds of file.
#pragma once

#include "compile/precision/modes.h"
#include "compile/precision/op_names.h"

namespace graft {

struct Override {
  std::string node;            ///< The name of one of the model's nodes,
  std::optional<OpName> type;  ///< or an op type. In `precision_ops` it may be either.

  List list = List::follow;
  /// If set, it holds only for what is usually on that list.
  std::optional<List> removed_from;
  /// If there are any, they take the place of a list. The last holds for any further operands.
  std::vector<DType> operands;
  DType result = DType::f32;

  std::string place;  ///< Where it was said.
};

using Overrides = std::vector<Override>;

/// Each item is a name, and a list or a type.
Overrides read_precision_ops(const std::vector<std::string>& items);
/// A JSON file of op types to add to, or remove from, a white and a black list.
Overrides read_mixlist(const std::string& path);
/// Lines such as `OpType::MatMulV2:InputDtype:float16,float16,OutputDtype:float32`.
Overrides read_dtypes_file(const std::string& path);

}  // namespace graft
