#include "runtime/report.h"

#include <nlohmann/json.hpp>

#include "ops/elementwise.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

Json report(const Performance& performance) {
  const Binding& binding = *performance.binding;
  const Program& program = *binding.program;
  Json steps = Json::array();
  int64_t transfers = 0;
  int64_t conversions = 0;
  for (const Step& step : program.steps) {
    if (step.provider == nullptr) {
      transfers +=
          step.lane != Lane::host && !performance.spared[&step - program.steps.data()] ? 1 : 0;
      continue;
    }
    Json ops = Json::array();
    Origins origins;
    for (const Node* node : step.region.nodes) {
      ops.push_back(node->op->name);
      merge_origins(origins, node->origins);
      conversions += node->is(op::copy) ? 1 : 0;
    }
    Json names = Json::array();
    for (const auto& origin : origins) names.push_back(origin->name);
    Json outputs = Json::array();
    for (const Value output : step.region.outputs)
      outputs.push_back(sformat("{}{}{}", output.dtype(), evaluate(output.shape(), binding.symbols),
                                output.type().layout));
    steps.push_back({{"device", step.provider->device.name()},
                     {"provider", step.provider->name},
                     {"ops", ops},
                     {"origins", names},
                     {"reason", step.reason},
                     {"outputs", outputs}});
  }

  Json fallbacks = Json::array();
  for (const auto& [node, op, device, reason, exile] : program.fallbacks)
    fallbacks.push_back({{"node", node}, {"op", op}, {"device", device}, {"reason", reason}});
  int64_t peak_bytes = 0;
  for (const auto& [space, bytes] : binding.memory.arena_bytes) peak_bytes += bytes;
  for (const Slot& slot : program.slots)
    if (slot.kind == Slot::Kind::weight || slot.kind == Slot::Kind::output)
      peak_bytes += slot.bytes.evaluate(binding.symbols);

  return {{"steps", steps},
          {"fallbacks", fallbacks},
          {"transfers", transfers},
          {"conversions", conversions},
          {"peak_bytes", peak_bytes}};
}

}  // namespace

std::string report(const std::vector<Performance>& run) {
  Json all = report(run.front());
  for (const Performance& performance : std::span(run).subspan(1)) {
    const Json more = report(performance);
    for (const char* list : {"steps", "fallbacks"})
      all[list].insert(all[list].end(), more[list].begin(), more[list].end());
    for (const char* count : {"transfers", "conversions"})
      all[count] = all[count].get<int64_t>() + more[count].get<int64_t>();
    all["peak_bytes"] = std::max(all["peak_bytes"], more["peak_bytes"]);
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace graft
