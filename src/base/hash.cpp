#include "base/hash.h"

#include <xxhash.h>

#include "base/format.h"

namespace graft {

uint64_t hash_bytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return sformat("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace graft
