// The cases that each row of the table stands for, on one provider.
#include <algorithm>

#include "base/error.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/compare.h"
#include "inspect/conform/leaks.h"
#include "inspect/conform/table.h"
#include "inspect/conform/trial.h"
#include "inspect/conform/worker.h"
#include "ops/gather.h"

namespace graft::conform {
namespace {

using Result = Verdict::Result;

/// One kernel with symbolic sizes runs at all of the sizes. A fixed one has only one.
struct Variant {
  const Row* row;
  DType dtype;
  std::vector<Ints> sizes;
  bool varying;
  Fill fill;

  std::string name(const std::string& provider) const {
    constexpr std::array fills = {"ordinary", "hard", "bad-index"};
    const std::string shape = varying            ? "varying"
                              : sizes[0].empty() ? "fixed"
                                                 : join(sizes[0], "x");
    return sformat("{}/{}/{}/{}/{}", provider, row->name, dtype, shape,
                   fills[static_cast<size_t>(fill)]);
  }
};

std::string spell(const Status& status) {
  return sformat("{}", Ints{status.site, status.index, status.size});
}

Verdict check(const Trial& trial, const Sample& sample, const Ints& symbols, const Device& device) {
  const int64_t memory = bytes_in_use(device);
  const Launched launched = trial.run(sample.inputs(), symbols);
  if (bytes_in_use(device) > memory)
    check_for_leak(device, "launch", 2, [&] { trial.run(sample.inputs(), symbols); });
  if (spell(launched.status) != spell(sample.status))
    throw failure("the status words (op, index, size) are {}, but should be {}",
                  spell(launched.status), spell(sample.status));
  announce("comparing the results");
  return sample.status.site != 0 ? Verdict() : compare(sample, launched.outputs);
}

Verdict run(const Variant& variant, const Provider& provider, Bench& bench) {
  std::optional<Trial> trial;
  Verdict overall{Result::moot};
  for (const Ints& sizes : variant.sizes) {
    const Sample sample({variant.row->expression, variant.dtype, sizes, variant.fill});
    const Ints symbols = variant.varying ? sizes : Ints();
    Verdict verdict;
    try {
      if (!trial || !trial->admits(symbols)) {
        trial.emplace(provider, sample.offered(variant.varying));
        if (!trial->refusal().empty()) return unsupported(trial->refusal());
        trial->prepare(bench.cache);
        std::ranges::copy(trial->kernels(), std::back_inserter(bench.kernels));
      }
      if (!trial->needs_kernel()) continue;
      verdict = check(*trial, sample, symbols, provider.device);
    } catch (const Error& error) {
      // `ref` has no status words, and throws what the engine would make of them.
      const Error bad_index = out_of_range(sample.status.index, sample.status.size);
      if (std::string_view(error.what()) != bad_index.what())
        verdict = {Result::failed, error.what()};
    }
    overall = verdict;
    if (verdict.result != Result::failed) continue;
    overall.detail = sformat("{}\n{}", sample.str(), verdict.detail);
    break;
  }
  return overall;
}

std::vector<Fill> fills_of(const Row& row) {
  const Sample sample({row.expression, row.types[0], row.sizes[0]});
  if (sample.inputs().empty()) return {Fill::ordinary};
  if (std::ranges::none_of(sample.graph.nodes(), picks_by_index))
    return {Fill::ordinary, Fill::hard};
  return {Fill::ordinary, Fill::hard, Fill::bad_index};
}

/// How many of the row's sizes get a kernel of their own. A generated one costs a run of the
/// compiler, and shows little that the kernel for varying sizes does not.
size_t fixed_count(const Row& row, DType dtype, graft_provider_kind kind) {
  if (kind == GRAFT_GENERATED) return dtype == row.types[0] || row.sizes[0].empty() ? 1 : 0;
  return dtype == row.types[0] || dtype == DType::f16 ? row.sizes.size() : 1;
}

}  // namespace

Cases op_cases(const ProviderName& provider) {
  Cases cases;
  auto add = [&](const Variant& variant) {
    cases.push_back({variant.name(provider.name), [=](Bench& bench) {
                       return run(variant, *bench.device->providers()[provider.index], bench);
                     }});
  };
  for (const Row& row : op_table()) {
    const std::vector<Fill> fills = fills_of(row);
    for (const DType dtype : row.types) {
      for (const Fill fill : fills)
        if (!row.sizes[0].empty()) add({&row, dtype, row.sizes, true, fill});
      for (size_t i = 0; i < fixed_count(row, dtype, provider.kind); ++i)
        for (const Fill fill : std::span(fills).first(i == 0 ? fills.size() : 1))
          add({&row, dtype, {row.sizes[i]}, false, fill});
    }
  }
  return cases;
}

}  // namespace graft::conform
