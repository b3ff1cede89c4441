#include "compile/prepare.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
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

int variant_for(const Provider& provider, const Region& region, const Tuning& tuning) {
  if (tuning.variants.empty()) return 0;
  const auto found = tuning.variants.find(region.anchor->signature());
  return found != tuning.variants.end() ? std::clamp(found->second, 0, provider.variant_count() - 1)
                                        : 0;
}

/// A debugger then knows the kernel's lines by the name of that file.
void keep_source(Step& step, const Settings& settings) {
  const std::string name = digest(step.recipe.source).substr(0, 12) + ".c";
  const std::string folder = debug_folder(settings) + "/kernels";
  make_folder(folder);
  step.source_file = folder + "/" + name;
  if (settings.debugging.wants_symbols()) {
    const std::string prelude = step.provider->whole_source({});
    step.recipe.source.insert(
        0, sformat("\n#line {} \"{}\"\n", std::ranges::count(prelude, '\n') + 3, name));
  }
  write_file(step.source_file, step.provider->whole_source(step.recipe));
}

std::shared_ptr<const Kernel> build(Step& step, const Toolkit& kit) {
  const Timeline::Span span(kit.timeline, "compiling kernels", step.region.anchor->label());
  auto kernel = step.provider->prepare(step.region, step.recipe, kit.cache);
  if (kit.settings.debugging.wants_symbols() && !step.source_file.empty())
    if (const std::optional<std::string_view> image = kernel->image())
      write_file(step.source_file + ".bin", *image);
  return kernel;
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
                         const Toolkit& kit) {
  const int threads = kit.settings.threads;
  std::vector<Step> steps(fusion.groups.size());
  parallel_for(steps.size(), threads, [&](size_t i) {
    const auto& [region, provider] = fusion.groups[i];
    steps[i] = {.provider = provider,
                .region = region,
                .recipe = provider->recipe(region, variant_for(*provider, region, kit.tuning)),
                .reason = placed.choices[region.anchor->id]->reason};
  });
  const std::vector<size_t> twins = find_twins(steps);
  std::vector<size_t> distinct;
  for (size_t i = 0; i < steps.size(); ++i)
    if (twins[i] == i) distinct.push_back(i);
  for (const size_t i : distinct)
    if (kit.settings.debugging.level != Debugging::Level::off && !steps[i].recipe.source.empty())
      keep_source(steps[i], kit.settings);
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
  kit.progress.begin("compiling kernels", distinct.size());
  parallel_for(distinct.size(), threads, [&](size_t i) {
    if (any_hung) return;
    Step& step = steps[distinct[i]];
    const Deadline deadline(step.provider->patience());
    try {
      step.kernel = build(step, kit);
    } catch (const Error& error) {
      if (problems[distinct[i]].emplace(Problem{error.what(), deadline.has_passed()}).hung)
        any_hung = true;
    }
    kit.progress.advance();
  });

  std::vector<Setback> setbacks;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    step.kernel = steps[twins[i]].kernel;
    step.source_file = steps[twins[i]].source_file;
    step.recipe.source = std::string();
    const std::optional<Problem>& problem = problems[twins[i]];
    if (!problem) continue;
    const Provider& provider = *step.provider;
    const std::string reason = "it could not be compiled: " + problem->log;
    for (const Node* node : step.region.nodes) placer.ban(provider, *node, reason);
    if (twins[i] != i) continue;
    if (problem->hung) placer.note_hang(provider, reason);
    setbacks.push_back(
        {sformat("{}/{}", provider.device.name(), provider.name), step.region.anchor->label(),
         problem->log + (step.source_file.empty() ? "" : "\nIts source is " + step.source_file)});
  }
  for (const Step& step : steps)
    if (setbacks.empty()) hold_sizes(*step.provider, step.region, placed.graph.symbols());
  return {std::move(steps), std::move(setbacks)};
}

}  // namespace graft
