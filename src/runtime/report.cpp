#include "runtime/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "ops/collective.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

class Reporter {
 public:
  Json report(const RunRecord& run, const Device& device) {
    for (const RunRecord::Part& part : run.parts) add_stage(part);
    add_fallbacks(run.fallbacks);
    return {{"device", device.name()},
            {"steps", steps_},
            {"fallbacks", fallbacks_},
            {"setbacks", setbacks_},
            {"copies", copies_},
            {"transfers", copies_.size()},
            {"changes", changes_},
            {"casts", casts_},
            {"conversions", conversions_},
            {"peak_bytes", peak_bytes_},
            {"working_bytes", working_bytes_},
            {"sent_bytes", sent_bytes_}};
  }

 private:
  void add_fallbacks(const std::vector<Fallback>& fallbacks) {
    for (const auto& [node, op, device, reason, exile] : fallbacks)
      if (fallen_.emplace(node, op).second)
        fallbacks_.push_back({{"node", node}, {"op", op}, {"device", device}, {"reason", reason}});
  }

  void add_stage(const RunRecord::Part& part) {
    const Binding& binding = *part.binding;
    const Program& program = *binding.program;
    makers_.clear();
    for (size_t i = 0; i < program.steps.size(); ++i) {
      const Step& step = program.steps[i];
      if (step.provider != nullptr) {
        add_kernel(step, binding);
        continue;
      }
      if (makers_.contains(step.slots[0])) makers_[step.slots[1]] = makers_[step.slots[0]];
      if (step.lane != Lane::host && !part.spared[i] && binding.steps[i].amount > 0)
        add_copy(step, binding.steps[i].amount, binding);
    }

    add_fallbacks(program.fallbacks);
    for (const auto& [provider, node, log] : program.setbacks)
      setbacks_.push_back({{"provider", provider}, {"node", node}, {"log", log}});
    int64_t working = 0;
    for (const auto& [piece, bytes] : binding.memory.piece_bytes) working += bytes;
    working_bytes_ = std::max(working_bytes_, working);
    peak_bytes_ = std::max(peak_bytes_, working + lasting_bytes(binding));
    sent_bytes_ += sent_bytes(binding);
    ++stage_;
  }

  static int64_t lasting_bytes(const Binding& binding) {
    const Program& program = *binding.program;
    int64_t total = 0;
    for (size_t i = 0; i < program.slots.size(); ++i)
      if (const Slot::Kind kind = program.slots[i].kind;
          kind != Slot::Kind::input && kind != Slot::Kind::temporary &&
          !(kind == Slot::Kind::output && program.departures[program.slots[i].port].donor))
        total += binding.slot_bytes[i];
    for (const Step& step : program.steps)
      if (step.provider != nullptr && step.provider->has(GRAFT_OWNS_WEIGHTS))
        for (const Value weight : step.region.weights) total += weight.type().bytes().constant();
    return total;
  }

  void add_kernel(const Step& step, const Binding& binding) {
    for (const Node* node : step.region.nodes) add_change(*node, binding);
    std::set<size_t> reads;
    for (size_t i = 0; i < step.slots.size(); ++i) {
      if (i >= step.region.inputs.size()) {
        makers_[step.slots[i]] = steps_.size();
      } else if (const auto maker = makers_.find(step.slots[i]); maker != makers_.end()) {
        reads.insert(maker->second);
      }
    }
    steps_.emplace_back(describe_kernel(step, binding))
        .update(Json{{"reads", reads}, {"stage", stage_}, {"reason", step.reason}});
  }

  void add_change(const Node& node, const Binding& binding) {
    const auto reason = binding.program->reasons.find(node.id);
    if (reason == binding.program->reasons.end()) return;
    ++(node.is(op::copy) ? conversions_ : casts_);
    changes_.push_back({{"kind", node.is(op::copy) ? "conversion" : "cast"},
                        {"from", describe(node.operands[0], binding)},
                        {"to", describe(node, binding)},
                        {"step", steps_.size()},
                        {"reason", reason->second}});
  }

  void add_copy(const Step& step, int64_t bytes, const Binding& binding) {
    const Value value = binding.program->slots[step.slots[0]].value;
    copies_.push_back(
        {{"direction", step.lane == Lane::upload ? "upload" : "download"},
         {"tensor", value ? describe(value, binding) : ""},
         {"source", !value                   ? "the checks of indices"
                    : value->is(leaf::input) ? sformat("the input '{}'", leaf_name(value))
                                             : value->label()},
         {"bytes", bytes},
         {"before_step", steps_.size()}});
  }

  Json steps_ = Json::array(), fallbacks_ = Json::array(), setbacks_ = Json::array(),
       copies_ = Json::array(), changes_ = Json::array();
  int64_t stage_ = 0, casts_ = 0, conversions_ = 0, peak_bytes_ = 0, working_bytes_ = 0,
          sent_bytes_ = 0;
  std::map<int, size_t> makers_;  ///< By slot: the step whose result it holds.
  std::set<std::pair<std::string, std::string>> fallen_;
};

}  // namespace

std::string describe(Value value, const Binding& binding) {
  return sformat("{}{}{}", value.dtype(), evaluate(value.shape(), binding.symbols),
                 binding.program->device->spell(value.type().layout));
}

Json describe_kernel(const Step& step, const Binding& binding) {
  Json ops = Json::array();
  Json names = Json::array();
  Json types = Json::array();
  std::set<std::tuple<std::string_view, std::string_view, int64_t>> seen;
  for (const Node* node : step.region.nodes) {
    ops.push_back(node->op->name);
    for (const auto& origin : node->origins)
      if (seen.emplace(origin->name, origin->op, origin->pass).second) {
        names.push_back(origin->name);
        types.push_back(origin->op);
      }
  }
  const auto described = [&](const Values& values) {
    Json tensors = Json::array();
    for (const Value value : values) tensors.push_back(describe(value, binding));
    return tensors;
  };
  return {{"device", step.provider->device.name()},
          {"provider", step.provider->name},
          {"ops", ops},
          {"origins", names},
          {"origin_ops", types},
          {"inputs", described(step.region.inputs)},
          {"outputs", described(step.region.outputs)}};
}

int64_t sent_bytes(const Binding& binding) {
  int64_t total = 0;
  for (const Step& step : binding.program->steps)
    if (step.is_collective())
      total += exchange_of(*step.region.anchor, binding.symbols).bytes_sent();
  return total;
}

std::string report(const RunRecord& run, const Device& device) {
  return Reporter().report(run, device).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace graft
