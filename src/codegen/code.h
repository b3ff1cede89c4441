// Nested blocks of C statements, in which each expression is computed once.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/format.h"
#include "ir/size.h"

namespace graft {

class Code {
 public:
  template <class... Args>
  void line(std::string_view pattern, const Args&... args) {
    append(sformat(pattern, args...));
  }
  /// Writes `header { ... }`. What is remembered inside is forgotten at the end.
  void block(const std::string& header, const std::function<void()>& body);
  /// The statements that `body` writes, for a hole of a template.
  std::string fragment(const std::function<void()>& body);

  std::string fresh(std::string_view prefix) { return sformat("{}{}", prefix, names_++); }
  /// Declares a constant, and gives its name.
  std::string let(std::string_view type, const std::string& expression);
  /// The name that `make` gave for this key, if that is still in scope.
  std::string remembered(uint64_t key, const std::function<std::string()>& make);

  /// An i64 expression. Its quotients are declared first.
  std::string integer(const Size& size);
  /// The same for a size that no loop variable enters, in one piece, which may go anywhere.
  std::string invariant(const Size& size);
  /// The ids of the symbols that have been used.
  const std::set<int>& symbols() const { return symbols_; }

 private:
  void append(const std::string& text);
  std::string spell(const Size& size, bool declare);

  std::string text_;
  size_t depth_ = 0;
  int names_ = 0;
  std::vector<std::unordered_map<uint64_t, std::string>> scopes_{1};
  std::set<int> symbols_;
};

}  // namespace graft
