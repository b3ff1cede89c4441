#include "generate/config.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace graft::generate {

double positive_number(const JsonValue& value) {
  const double number = value.number();
  if (!std::isfinite(number) || number <= 0) throw value.mistaken_for("a positive number");
  return number;
}

bool Config::mentions(std::string_view key) const {
  return std::ranges::count(object_.members(), key, &JsonValue::key) > 0;
}

int64_t Config::size(std::string_view key, std::optional<int64_t> fallback) const {
  if (fallback && !find(key)) return *fallback;
  const int64_t size = at(key).integer();
  if (size < 1 || size > largest_size)
    throw at(key).mistaken_for(sformat("a size from 1 to {}", largest_size));
  return size;
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  return fallback && !find(key) ? *fallback : positive_number(at(key));
}

bool Config::flag(std::string_view key, bool fallback) const {
  return find(key) ? at(key).boolean() : fallback;
}

std::string Config::text(std::string_view key, const std::string& fallback) const {
  return find(key) ? at(key).string() : fallback;
}

}  // namespace graft::generate
