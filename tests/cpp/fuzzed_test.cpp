// What the fuzzers once found, from tests/data/fuzzed/READER.
#include <gtest/gtest.h>

#include <filesystem>

#include "../fuzz/readers.h"
#include "base/file.h"

namespace graft::fuzz {
namespace {

TEST(Fuzzed, InputsAreReadOrRefused) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FUZZED)) {
    if (entry.is_directory()) continue;
    const Reader reader = readers().at(entry.path().parent_path().filename());
    EXPECT_NO_THROW(accepts(reader, FileBytes::open(entry.path())->bytes())) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace graft::fuzz
