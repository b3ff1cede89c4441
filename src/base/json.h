// Reading JSON that users wrote: each value knows its place, so that a message can point at it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graft/error.h"

namespace graft {

/// One value of a document. Asking it for what it is not throws bad input, at `place()`.
class JsonValue {
 public:
  enum class Kind : uint8_t { null, boolean, number, string, list, object };
  static constexpr size_t depth_limit = 64;

  /// Takes what `decode_text` gives. Comments are allowed, as are Python's NaN and Infinity.
  static JsonValue parse(std::string_view text);

  bool is(Kind kind) const;
  /// Its name in the object that holds it.
  std::string_view key() const;
  /// A string's contents, or how another scalar is spelt. Empty for a list or an object.
  std::string_view text() const;

  std::string string() const;
  // These three also take a value in quotes, and a whole number may be written 2.0.
  double number() const;
  int64_t integer() const;
  bool boolean() const;

  std::vector<JsonValue> items() const;
  /// In the order of the file, with any that are repeated.
  std::vector<JsonValue> members() const;
  /// A member that is null counts as absent. One that is given twice is refused.
  std::optional<JsonValue> find(std::string_view key) const;
  JsonValue at(std::string_view key) const;

  /// "line 3, ops[2].shape".
  std::string place() const;
  /// "expected `wanted`, but found ...", at this place.
  Error mistaken_for(std::string_view wanted) const;

 private:
  struct Entry;
  struct Document;
  class Parser;

  JsonValue(std::shared_ptr<const Document> document, uint32_t index);
  const Entry& entry() const;
  std::vector<JsonValue> children() const;
  std::string path() const;

  std::shared_ptr<const Document> document_;
  uint32_t index_;
};

}  // namespace graft
