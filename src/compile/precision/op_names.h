// Op types as users name them: ONNX's, Ascend's or ours, in any letter case.
#pragma once

#include <string>

#include "ir/graph.h"

namespace graft {

class OpName {
 public:
  explicit OpName(std::string_view written);

  bool is_known() const;
  /// Empty if none is near.
  std::string nearest_known() const;
  /// 0 if it does not name this node, which was made for `origin`. The closer the name, the more.
  int fit(const Node& node, const Origin* origin) const;
  bool operator==(const OpName& other) const { return spelling_ == other.spelling_; }

  /// Whether the user's node is a matmul or a convolution, or is built around one.
  static bool is_product(const Origin& origin);

 private:
  std::string written_;
  std::string spelling_;  ///< In lower case, without underscores.
  std::string meaning_;   ///< The same for all names of one op.
  bool (*condition_)(const Node&) = nullptr;
};

}  // namespace graft
