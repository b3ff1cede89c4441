#include "compile/prepare.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "cluster/job.h"
#include "device/deadline.h"
#include "export/onnx.h"

namespace graft {
namespace {

/// For each step, the first that has the same kernel.
std::vector<size_t> find_twins(const std::vector<Step>& steps) {
  std::vector<size_t> twins;
  std::map<std::pair<const Provider*, std::string_view>, size_t> by_source;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string& source = steps[i].recipe.source;
    twins.push_back(
        source.empty() ? i : by_source.try_emplace({steps[i].provider, source}, i).first->second);
  }
  return twins;
}

}  // namespace

void hold_sizes(const Provider& provider, const Region& region, Symbols& symbols) {
  if (!provider.has(GRAFT_STATIC_SHAPES)) {
    if (provider.has(GRAFT_WANTS_ONNX))
      for (const Size& symbol : symbols_fixed_in_onnx(region)) symbols.specialise(symbol);
    return;
  }
  auto hold = [&](const Shape& shape) {
    for (const Size& size : shape) symbols.specialise(size);
  };
  for (const Value input : region.inputs) hold(input.shape());
  for (const Node* node : region.nodes) {
    for (const Type& type : node->types) hold(type.shape);
    for (const Attr& attr : node->attrs)
      if (const auto* shape = std::get_if<Shape>(&attr)) hold(*shape);
  }
}

Prepared prepare_kernels(const Placed& placed, const Fusion& fusion, Placer& placer,
                         KernelCache& cache, int threads, Progress& progress) {
  std::vector<Step> steps(fusion.groups.size());
  parallel_for(steps.size(), threads, [&](size_t i) {
    const auto& [region, provider] = fusion.groups[i];
    steps[i] = {.provider = provider,
                .region = region,
                .recipe = provider->recipe(region),
                .reason = placed.choices[region.anchor->id]->reason};
  });
  const std::vector<size_t> twins = find_twins(steps);
  std::vector<size_t> distinct;
  for (size_t i = 0; i < steps.size(); ++i)
    if (twins[i] == i) distinct.push_back(i);
  // Ranks that share a cache then find most of their kernels there.
  if (const Job* job = Job::joined())
    std::rotate(distinct.begin(),
                distinct.begin() + std::ssize(distinct) * job->rank() / job->size(),
                distinct.end());

  struct Problem {
    std::string log;
    bool hung;
  };
  std::vector<std::optional<Problem>> problems(steps.size());
  std::atomic<bool> any_hung = false;  // The rest might each take as long.
  progress.begin("compiling kernels", distinct.size());
  parallel_for(distinct.size(), threads, [&](size_t i) {
    if (any_hung) return;
    Step& step = steps[distinct[i]];
    const Deadline deadline(step.provider->patience());
    try {
      step.kernel = step.provider->prepare(step.region, step.recipe, cache);
    } catch (const Error& error) {
      if (problems[distinct[i]].emplace(Problem{error.what(), deadline.has_passed()}).hung)
        any_hung = true;
    }
    progress.advance();
  });

  std::vector<Setback> setbacks;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    step.kernel = steps[twins[i]].kernel;
    step.recipe.source = std::string();
    const std::optional<Problem>& problem = problems[twins[i]];
    if (!problem) continue;
    const Provider& provider = *step.provider;
    const std::string reason = "it could not be compiled: " + problem->log;
    for (const Node* node : step.region.nodes) placer.ban(provider, *node, reason);
    if (twins[i] != i) continue;
    if (problem->hung) placer.note_hang(provider, reason);
    setbacks.push_back({sformat("{}/{}", provider.device.name(), provider.name),
                        step.region.anchor->label(), problem->log});
  }
  for (const Step& step : steps)
    if (setbacks.empty()) hold_sizes(*step.provider, step.region, placed.graph.symbols());
  return {std::move(steps), std::move(setbacks)};
}

}  // namespace graft
