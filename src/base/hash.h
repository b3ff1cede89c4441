// Hashes for tables, cache keys and checksums. None of them resists an attacker.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace graft {

uint64_t hash_bytes(std::string_view bytes);

/// A 128-bit hash, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

constexpr uint64_t hash_mix(uint64_t seed, uint64_t value) {
  uint64_t x = (seed ^ (seed >> 29)) * 0xbf58476d1ce4e5b9 + value + 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 32)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace graft
