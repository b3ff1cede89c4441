#include "compile/prepare.h"

#include <map>
#include <set>

#include "base/error.h"
#include "base/parallel.h"

namespace graft {

std::optional<std::vector<Step>> prepare_kernels(const Fusion& fusion, Placer& placer, int threads,
                                                 Progress& progress) {
  std::vector<Step> steps(fusion.groups.size());
  parallel_for(steps.size(), threads, [&](size_t i) {
    const auto& [region, provider] = fusion.groups[i];
    steps[i] = {.provider = provider, .region = region, .recipe = provider->recipe(region)};
  });

  std::vector<size_t> distinct;
  std::vector<size_t> twin_of;
  std::map<std::pair<const Provider*, std::string_view>, size_t> by_source;
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string& source = steps[i].recipe.source;
    twin_of.push_back(
        source.empty() ? i : by_source.try_emplace({steps[i].provider, source}, i).first->second);
    if (twin_of[i] == i) distinct.push_back(i);
  }

  std::vector<std::string> problems(steps.size());
  progress.begin("compiling kernels", distinct.size());
  parallel_for(distinct.size(), threads, [&](size_t i) {
    Step& step = steps[distinct[i]];
    try {
      step.kernel = step.provider->prepare(step.region, step.recipe);
    } catch (const Error& error) {
      problems[distinct[i]] = error.what();
    }
    progress.advance();
  });

  bool complete = true;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    step.kernel = steps[twin_of[i]].kernel;
    step.recipe.source = std::string();
    if (step.kernel) continue;
    complete = false;
    for (const Node* node : step.region.nodes)
      placer.ban(*step.provider, *node, problems[twin_of[i]]);
  }
  return complete ? std::optional(std::move(steps)) : std::nullopt;
}

std::vector<Fallback> find_fallbacks(const Fusion& fusion, Placer& placer) {
  std::vector<Fallback> fallbacks;
  std::set<const Origin*> seen;
  for (const auto& [region, provider] : fusion.groups)
    for (const Node* node : region.nodes) {
      if (&provider->device == &placer.requested()) break;
      const Origin* origin = node->origins.empty() ? nullptr : node->origins.front().get();
      if (origin != nullptr && !seen.insert(origin).second) continue;
      fallbacks.push_back({origin != nullptr ? origin->name : node->label(),
                           origin != nullptr ? origin->op : std::string(node->op->name),
                           provider->device.name(), placer.choose(*node).reason});
    }
  return fallbacks;
}

}  // namespace graft
