// The fields of a `config.json`.
#pragma once

#include "base/json.h"

namespace graft::generate {

/// A field that is absent or null has its fallback. Without one, it is an error.
class Config {
 public:
  static constexpr int64_t largest_size = int64_t{1} << 24;

  explicit Config(JsonValue object) : object_(std::move(object)) {}

  std::optional<JsonValue> find(std::string_view key) const { return object_.find(key); }
  JsonValue at(std::string_view key) const { return object_.at(key); }
  /// Whether it is there at all, if only as null.
  bool mentions(std::string_view key) const;

  /// From 1 to `largest_size`.
  int64_t size(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// Finite, and above 0.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, const std::string& fallback) const;

 private:
  JsonValue object_;
};

double positive_number(const JsonValue& value);

}  // namespace graft::generate
