// The life of a kernel: on streams, on threads, saved, loaded and released. These cases hold a
// kernel to its own first answer, so that a wrong answer fails only the cases of its op.
#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/temporary_folder.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/leaks.h"
#include "inspect/conform/sample.h"
#include "inspect/conform/table.h"
#include "inspect/conform/trial.h"

namespace graft::conform {
namespace {

/// The first sample of the table that a provider takes.
class Specimen {
 public:
  explicit Specimen(const Provider& provider) : provider_(provider) {
    for (const Row& row : op_table())
      for (const DType dtype : row.types) {
        sample_.emplace(Sample::Spec{row.expression, dtype, row.sizes[0]});
        const Trial trial(provider, sample_->offered(false));
        if (trial.refusal().empty() && trial.needs_kernel()) return;
      }
    sample_.reset();
  }

  bool exists() const { return sample_.has_value(); }
  const Provider& provider() const { return provider_; }
  std::string str() const { return sample_->str(); }

  std::unique_ptr<Trial> prepared(KernelCache& cache, const Provider* other = nullptr) const {
    auto trial =
        std::make_unique<Trial>(other != nullptr ? *other : provider_, sample_->offered(false));
    trial->prepare(cache);
    return trial;
  }

  /// The bytes of the first output.
  std::string answer(const Trial& trial, Timing timing = Timing::alone) const {
    const Tensor output = trial.run(sample_->inputs(), {}, timing).outputs[0];
    return {static_cast<const char*>(output.data()), output.bytes()};
  }

 private:
  const Provider& provider_;
  std::optional<Sample> sample_;
};

Verdict on_streams(const Specimen& specimen, Bench& bench) {
  if (!bench.device->driver()->has_streams()) return unsupported("it has no streams");
  const auto trial = specimen.prepared(bench.cache);
  const std::string alone = specimen.answer(*trial);
  for (int round = 0; round < 4; ++round)
    if (specimen.answer(*trial, Timing::queued) != alone)
      throw failure(
          "the kernel ran before its inputs were there: either it is not launched on "
          "the stream that it is given, or that stream ignored an event");
  return {};
}

Verdict on_threads(const Specimen& specimen, Bench& bench) {
  std::array<std::unique_ptr<Trial>, 4> trials;
  parallel_for(trials.size(), trials.size(),
               [&](size_t i) { trials[i] = specimen.prepared(bench.cache); });
  const std::string alone = specimen.answer(*trials[0]);
  parallel_for(64, 8, [&](size_t i) {
    if (specimen.answer(*trials[i % trials.size()]) != alone)
      throw failure("the results change when several threads prepare and launch it at once");
  });
  return {};
}

Verdict saved_and_loaded(const Specimen& specimen, Bench& bench) {
  const Provider& provider = specimen.provider();
  if (!provider.fuses()) return {Verdict::Result::moot};
  const auto& providers = bench.device->providers();
  const auto index =
      std::ranges::find(providers, &provider, &std::unique_ptr<Provider>::get) - providers.begin();
  const graft_provider calls = extended(*bench.device->description().providers[index]);
  if (calls.save == nullptr || calls.load == nullptr)
    return unsupported("it has no `save` and `load`");

  const TemporaryFolder folder;
  KernelCache cache(folder.path);
  const std::string fresh = specimen.answer(*specimen.prepared(cache));
  const Driver& driver = *bench.device->driver();
  const Device again(driver.plugin, driver.index, bench.settings);
  const auto loaded = specimen.prepared(cache, again.providers()[index].get());
  if (cache.loaded == 0)
    throw failure(
        "it was compiled anew when the device was opened again: `save` or `load` failed, "
        "or `identity` changed");
  if (specimen.answer(*loaded) != fresh)
    throw failure("the results change once the kernel has been saved and loaded");
  return {};
}

Verdict leak(const Specimen& specimen, Bench& bench) {
  KernelCache none("");
  check_for_leak(*bench.device, "`prepare` and `release`", 1, [&] { specimen.prepared(none); });
  const auto trial = specimen.prepared(bench.cache);
  check_for_leak(*bench.device, "launch", 8, [&] { specimen.answer(*trial); });
  return {};
}

}  // namespace

Cases kernel_cases(const ProviderName& provider) {
  const std::pair<std::string, Verdict (*)(const Specimen&, Bench&)> table[] = {
      {"streams", on_streams},
      {"threads", on_threads},
      {"save-load", saved_and_loaded},
      {"leak", leak}};
  Cases cases;
  for (const auto& [name, check] : table)
    cases.push_back(
        {sformat("{}/kernel-{}", provider.name, name), [=, check = check](Bench& bench) {
           const Specimen specimen(*bench.device->providers()[provider.index]);
           if (!specimen.exists()) return unsupported("it takes no op of the table");
           try {
             return check(specimen, bench);
           } catch (const Error& error) {
             throw failure("{}\n{}", specimen.str(), error.what());
           }
         }});
  return cases;
}

}  // namespace graft::conform
