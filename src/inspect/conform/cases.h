// What a case is, and where they come from.
#pragma once

#include <functional>

#include "device/device.h"
#include "device/kernel_cache.h"
#include "inspect/conform/conform.h"

namespace graft::conform {

/// What a worker holds from one case to the next.
struct Bench {
  explicit Bench(const Settings& settings)
      : settings(settings), device(open_device(settings.device, settings)), cache(settings) {}

  const Settings& settings;
  const std::shared_ptr<Device> device;
  KernelCache cache;
  /// While these live, a case that needs the same ones does not compile them again.
  std::vector<std::shared_ptr<const Kernel>> kernels;
};

struct Case {
  /// Cases whose names differ only in the last part share their kernels, and so their worker.
  std::string name;
  /// It may also fail by throwing.
  std::function<Verdict(Bench&)> run;
};

using Cases = std::vector<Case>;

/// All that is known of a provider in the process that lists the cases.
struct ProviderName {
  size_t index;
  std::string name;
  graft_provider_kind kind;
};

inline Verdict unsupported(std::string reason) {
  return {Verdict::Result::unsupported, std::move(reason)};
}

Cases memory_cases();
Cases stream_cases();
Cases collective_cases();
/// How a provider's kernels behave, whatever they compute.
Cases kernel_cases(const ProviderName& provider);
Cases op_cases(const ProviderName& provider);
Cases custom_cases(const ProviderName& provider, const std::vector<std::string>& names);
/// The same for one op, in this process.
Verdict check_custom(const std::string& name, const Provider& provider, KernelCache& cache);

}  // namespace graft::conform
