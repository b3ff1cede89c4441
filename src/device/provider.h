// A way to compute on a device.
#pragma once

#include <memory>
#include <string>
#include <variant>

#include "codegen/simd/simd.h"
#include "device/stream.h"
#include "ir/region.h"

namespace graft {

class Device;
class KernelCache;

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void launch(const Region& region, const graft_launch& launch) const = 0;
  /// The scratch memory that it needs for these sizes, beyond what its recipe says.
  virtual int64_t workspace(const graft_region& /*sized*/) const { return 0; }
  /// What its provider can `restore` it from, if anything.
  virtual std::optional<std::string_view> image() const { return std::nullopt; }
};

struct Offer {
  Terms terms;
  double cost = 1;  ///< See `graft_terms`.
};

struct Refusal {
  std::string reason;
  /// Of a composite: that it would rather fuse the decomposition than leave the op to others.
  bool wants_parts = false;
};

using Answer = std::variant<Offer, Refusal>;

/// Its calls may come from any thread.
class Provider {
 public:
  Provider(Device& device, std::string name, graft_provider_kind kind, uint32_t habits = 0)
      : device(device), name(std::move(name)), kind(kind), habits_(habits) {}
  virtual ~Provider() = default;

  /// The region is one node, or one with its epilogue.
  virtual Answer supports(const Region& region) const = 0;
  /// Tuning tries the variants. They all take the same layouts, and 0 is the usual one.
  virtual Recipe recipe(const Region& /*region*/, int /*variant*/) const { return {}; }
  virtual int variant_count() const { return 1; }
  /// All that a `generated` provider's compiler is given.
  virtual std::string whole_source(const Recipe& /*recipe*/) const { return ""; }
  /// Regions with the same source may share the kernel. Fails after `patience()` seconds.
  virtual std::shared_ptr<const Kernel> prepare(const Region& region, const Recipe& recipe,
                                                KernelCache& cache) const = 0;
  virtual std::shared_ptr<const Kernel> restore(const Region& region, const Recipe& recipe,
                                                std::string_view image) const;
  /// An image can be restored by a provider that offers all that the one who made it needs.
  virtual std::vector<std::string> needs() const { return {}; }
  virtual std::vector<std::string> offers() const { return {}; }
  /// Only one that generates kernels for vector registers has one.
  virtual const simd::Target* target() const { return nullptr; }
  /// Whether a launch needs the region with its sizes.
  virtual bool needs_view() const { return false; }
  virtual Lane lane() const;

  bool fuses() const { return kind == GRAFT_GENERATED; }
  /// One of the habits in plugin.h.
  bool has(uint32_t habit) const { return (habits_ & habit) != 0; }
  double patience() const;
  /// As the `provider` option spells it.
  std::string_view kind_name() const;

  Device& device;
  const std::string name;
  const graft_provider_kind kind;

 private:
  const uint32_t habits_;
};

}  // namespace graft
