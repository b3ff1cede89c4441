// What the tests on simnpu share.
#pragma once

#include "support.h"

namespace graft::test {

using Texts = std::map<std::string, std::string>;

/// With only that kind of provider; or with all three, for "mixed". No work is too small for it.
Settings simnpu(const std::string& kind, Texts more = {});

/// Branches that cross between host and device several times, under `host_ops` = `on_host`. Its one
/// symbol is the number of rows.
Graph branching_graph();
inline const std::string on_host = "tanh,erf";

/// Inputs of `branching_graph`, and what the reference makes of them.
struct Example {
  Example(int64_t rows, uint32_t seed);
  testing::AssertionResult holds_on(Compiled& compiled) const;

  Ints symbols;
  Tensors inputs, outputs;
};

/// All that the plugin has allocated.
uint64_t bytes_in_use(const Device& device);

}  // namespace graft::test
