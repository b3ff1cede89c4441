// libFuzzer's entry points: `graft_fuzz --READER CORPUS...`. It passes over flags with two dashes.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "readers.h"

namespace {
graft::fuzz::Reader chosen = nullptr;
}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  for (const auto& [name, reader] : graft::fuzz::readers())
    for (int i = 1; i < *count; ++i)
      if ((*words)[i] == "--" + name) chosen = reader;
  if (chosen != nullptr) return 0;
  for (const auto& [name, reader] : graft::fuzz::readers()) std::puts(name.c_str());
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  graft::fuzz::accepts(chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
