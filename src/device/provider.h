// A way to compute on a device.
#pragma once

#include <memory>
#include <string>
#include <variant>

#include "codegen/simd/simd.h"
#include "graft/plugin.h"
#include "ir/region.h"

namespace graft {

class Device;

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void launch(const Region& region, const graft_launch& launch) const = 0;
};

/// What a region's kernel is made from, and needs at each launch. Only a generated one has source.
using Recipe = simd::Kernel;

struct Refusal {
  std::string reason;
};

/// Its calls may come from any thread.
class Provider {
 public:
  Provider(Device& device, std::string name, graft_provider_kind kind)
      : device(device), name(std::move(name)), kind(kind) {}
  virtual ~Provider() = default;

  virtual std::variant<Terms, Refusal> supports(const Node& node) const = 0;
  virtual Recipe recipe(const Region& /*region*/) const { return {}; }
  /// Regions with the same source may share the kernel.
  virtual std::shared_ptr<const Kernel> prepare(const Region& region,
                                                const Recipe& recipe) const = 0;
  /// Whether a launch needs the region with its sizes.
  virtual bool needs_view() const { return false; }

  bool fuses() const { return kind == GRAFT_GENERATED; }
  /// As the `provider` option spells it.
  std::string_view kind_name() const {
    return kind == GRAFT_LIBRARY ? "library" : kind == GRAFT_GENERATED ? "generated" : "graph";
  }

  Device& device;
  const std::string name;
  const graft_provider_kind kind;
};

}  // namespace graft
