// What several Runners may share.
#pragma once

#include "compile/compiler.h"
#include "device/catalog.h"
#include "runtime/debug/inspector.h"

namespace graft {

/// A compiler, with the debugging that its options ask for.
struct Workshop : Compiler {
  explicit Workshop(const Settings& given, Rules simplifications = simplifying_rules())
      : Compiler(given, std::move(simplifications)),
        inspector(given.debugging.watches_kernels() ? std::make_unique<Inspector>(settings())
                                                    : nullptr) {
    check_plugin_options(given);
    if (const Debugging& wish = given.debugging;
        wish.dump == "off" && !(wish.dump_ops.empty() && wish.dump_steps.empty()))
      warn("nothing is dumped without dump=tensors or dump=stats");
  }

  const std::unique_ptr<Inspector> inspector;
};

}  // namespace graft
