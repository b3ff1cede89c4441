#include "compile/compiler.h"

#include <algorithm>

#include "base/error.h"
#include "cluster/job.h"
#include "compile/fallbacks.h"
#include "compile/in_place.h"
#include "compile/islands.h"
#include "compile/memory_plan.h"
#include "compile/order.h"
#include "compile/precision/precision.h"
#include "compile/prepare.h"
#include "compile/schedule.h"
#include "compile/select/select.h"
#include "compile/tailor.h"
#include "transform/differentiate.h"
#include "transform/precise.h"
#include "transform/reorder.h"

namespace graft {
namespace {

Devices open_devices(const Settings& settings) {
  Devices devices = {open_device(settings.device, settings)};
  const std::string name = devices.front()->name();
  if (settings.provider != "auto" &&
      std::ranges::count(devices.front()->providers(), settings.provider, &Provider::kind_name) ==
          0)
    warn(sformat("'{}' has no {} provider, so its others are used", name, settings.provider));
  Settings host = settings;
  host.overflow = "auto";
  host.target.reset();
  if (name != "ref" && name != "cpu" && installed_plugins(settings).contains("cpu"))
    if (auto cpu = open_device("cpu", host); cpu->space() == Space::host)
      devices.push_back(std::move(cpu));
  if (name != "ref") devices.push_back(open_device("ref", host));
  return devices;
}

/// `diff` is there to check the device's kernels, however small.
bool may_move_islands(const Settings& settings) {
  return settings.fallback != "error" && settings.debugging.diff.empty();
}

void lay_out(Program& program, const Fusion& fusion, std::vector<Step> kernels) {
  schedule(program, fusion, std::move(kernels));
  order_lanes(program);
}

/// At the hints, in the memory in which the device computes.
int64_t arena_bytes(const Program& program) {
  Ints bytes;
  for (const Slot& slot : program.slots) bytes.push_back(program.graph.symbols().hint(slot.bytes));
  return plan_memory(program, bytes).arena_bytes(program.device->space());
}

}  // namespace

Compiler::Compiler(const Settings& settings, Rules simplifications)
    : settings_(settings),
      timeline_(settings.debugging.profile ? Timeline::open(debug_folder(settings)) : nullptr),
      switches_(settings),
      raisings_(switches_.those_on(raising_rules())),
      simplifications_(switches_.those_on(std::move(simplifications))),
      policy_(settings),
      cache_(settings),
      devices_(open_devices(settings)),
      wishes_(settings_),
      placer_(devices_),
      weights_(WeightStore::open(devices_.front(), !settings.share.empty())) {
  // The oracle must not share the mistakes of what it checks.
  if (device().name() == "ref") raisings_ = simplifications_ = {};
}

Graph Compiler::raise(const Graph& imported, const FiringHook& fired) const {
  Graph graph = rewrite(imported, raisings_, fired);
  if (settings_.order != "model")
    graph =
        reordered(graph, settings_.order == "depth" ? Order::depth_first : Order::breadth_first);
  if (settings_.math == "fast" && settings_.math_ops.empty()) return graph;
  return with_precise_functions(graph, [&](const Node& node) { return wishes_.is_precise(node); });
}

std::shared_ptr<const Program> Compiler::compile(const Graph& imported, const FiringHook& fired) {
  if (has_marks(imported))
    return compile(
        without_marks(imported, std::ranges::any_of(device().providers(), &Provider::fuses)),
        fired);
  device().driver()->check_usable();
  if (const char* warning = device().description().warning;
      warning && warned_.insert(warning).second)
    warn(warning);
  const Job::Excuse excuse;
  const Timeline::Span span(timeline(), "compiling", "a graph");
  const std::string key =
      tuning || has_any_tuning(settings_) ? tuning_key(imported, device(), settings_) : "";
  const Tuning tuned = tuning ? *tuning : key.empty() ? Tuning() : load_tuning(key, settings_);
  wishes_.tuned_providers = tuned.providers;
  wishes_.read(imported);
  policy_.read(imported);
  Progress progress("compiling the graph");
  const Graph raised = raise(imported, fired);

  placer_.lift_bans();
  for (std::vector<Setback> all_setbacks;;) {
    placer_.forget();
    Precision precision(policy_, placer_, wishes_);
    Graph graph = precision.narrow(rewrite(precision.widen(raised), simplifications_, fired));
    Placed placed =
        place(tailor(std::move(graph), placer_, wishes_, switches_, fired), placer_, wishes_);
    placed = place(rewrite(placed.graph, simplifications_, fired), placer_, wishes_);
    if (may_move_islands(settings_))
      if (auto exiles = find_small_islands(placed, placer_); !exiles.empty())
        placed = place(std::move(placed.graph), placer_, wishes_, std::move(exiles));
    placed =
        select_forms(placed, placer_, {[&](const Node& node) { return policy_.may_widen(node); }});
    precision.explain_casts(placed);
    precision.explain_refusals(placed);
    Fusion fusion =
        fuse(placed, switches_, [&](const Node& node) { return wishes_.watched(node); });
    overwrite_in_place(placed.graph, fusion);
    std::vector<Fallback> fallbacks = find_fallbacks(placed, fusion);
    refuse_if_asked(fallbacks);

    auto [kernels, setbacks] =
        prepare_kernels(placed, fusion, placer_, {cache_, settings_, tuned, progress, timeline()});
    if (!setbacks.empty()) {
      warn_of(setbacks);
      all_setbacks.insert(all_setbacks.end(), setbacks.begin(), setbacks.end());
      continue;
    }
    warn_of(fallbacks);

    const auto program = std::make_shared<Program>(Program{.device = &device(),
                                                           .graph = std::move(placed.graph),
                                                           .fallbacks = std::move(fallbacks),
                                                           .setbacks = std::move(all_setbacks),
                                                           .reasons = std::move(placed.reasons),
                                                           .tuning_key = key});
    lay_out(*program, fusion,
            with_recomputation(std::move(kernels), program->graph, fusion, recomputation,
                               [&](const std::vector<Step>& trial) {
                                 lay_out(*program, fusion, trial);
                                 return arena_bytes(*program);
                               }));
    const Timeline::Span packing(timeline(), "compiling kernels", "packing weights");
    if (!settings_.target) weights_->supply(*program, settings_.threads, progress);
    return program;
  }
}

void Compiler::supply_weights(Program& program) {
  Progress progress("loading weights");
  weights_->supply(program, settings_.threads, progress);
}

void Compiler::warn_of_unknown_names() const {
  wishes_.warn_of_unknown_names();
  policy_.warn_of_unknown_names();
}

std::optional<Fallback> Compiler::leave_to_host(const Origin& node, const std::string& reason) {
  if (device().space() == Space::host) return std::nullopt;
  const std::vector<Fallback> one = {{node.name, node.op, "cpu", reason, Exile::refused}};
  refuse_if_asked(one);
  warn_of(one);
  return one.front();
}

void Compiler::refuse_if_asked(const std::vector<Fallback>& fallbacks) const {
  const std::string summary = summarise(fallbacks, device());
  if (!summary.empty() && settings_.fallback == "error")
    throw failure("{}", summary).remedy("set fallback=warn to run them on the host");
}

void Compiler::warn_of(const std::vector<Fallback>& fallbacks) {
  const std::string summary = summarise(fallbacks, device());
  if (!summary.empty() && settings_.fallback == "warn" && warned_.insert(summary).second)
    warn(sformat("{}; they run on '{}' instead", summary, fallbacks.front().device));
}

void Compiler::warn_of(const std::vector<Setback>& setbacks) {
  const auto& [provider, node, log] = setbacks.front();
  if (warned_.insert(provider).second)
    warn(sformat("{} could not compile {}{}, and the next provider is tried: {}", provider, node,
                 setbacks.size() > 1 ? sformat(" and {} more", setbacks.size() - 1) : "", log));
}

}  // namespace graft
