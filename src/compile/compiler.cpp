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
#include "device/catalog.h"
#include "transform/differentiate.h"

namespace graft {
namespace {

Devices open_devices(const Settings& settings) {
  Devices devices = {open_device(settings.device, settings)};
  check_plugin_options(settings);
  if (const char* warning = devices.front()->description().warning) warn(warning);
  const std::string name = devices.front()->name();
  if (settings.provider != "auto" &&
      std::ranges::count(devices.front()->providers(), settings.provider, &Provider::kind_name) ==
          0)
    warn(sformat("'{}' has no {} provider, so its others are used", name, settings.provider));
  Settings host = settings;
  host.overflow = "auto";
  if (name != "ref" && name != "cpu" && installed_plugins(settings).contains("cpu"))
    if (auto cpu = open_device("cpu", host); cpu->space() == Space::host)
      devices.push_back(std::move(cpu));
  if (name != "ref") devices.push_back(open_device("ref", host));
  return devices;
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
      simplifications_(std::move(simplifications)),
      policy_(settings),
      cache_(settings.cache_dir),
      devices_(open_devices(settings)),
      wishes_(settings_),
      placer_(devices_) {
  // The oracle must not share the mistakes of what it checks.
  if (device().name() == "ref") raisings_ = simplifications_ = {};
}

std::shared_ptr<const Program> Compiler::compile(const Graph& imported) {
  if (has_marks(imported))
    return compile(
        without_marks(imported, std::ranges::any_of(device().providers(), &Provider::fuses)));
  device().driver()->check_usable();
  const Job::Excuse excuse;
  wishes_.read(imported);
  policy_.read(imported);
  Progress progress("compiling the graph");
  const Graph raised = rewrite(imported, raisings_);

  placer_.lift_bans();
  for (std::vector<Setback> all_setbacks;;) {
    placer_.forget();
    Precision precision(policy_, placer_, wishes_);
    Graph graph = precision.narrow(rewrite(precision.widen(raised), simplifications_));
    Placed placed = place(tailor(std::move(graph), placer_, wishes_, settings_), placer_, wishes_);
    placed = place(rewrite(placed.graph, simplifications_), placer_, wishes_);
    if (settings_.fallback != "error")
      if (auto exiles = find_small_islands(placed, placer_); !exiles.empty())
        placed = place(std::move(placed.graph), placer_, wishes_, std::move(exiles));
    placed =
        select_forms(placed, placer_, {[&](const Node& node) { return policy_.may_widen(node); }});
    precision.explain_casts(placed);
    precision.explain_refusals(placed);
    Fusion fusion = fuse(placed, settings_.fusion);
    overwrite_in_place(placed.graph, fusion);
    std::vector<Fallback> fallbacks = find_fallbacks(placed, fusion);
    refuse_if_asked(fallbacks);

    auto [kernels, setbacks] =
        prepare_kernels(placed, fusion, placer_, cache_, settings_.threads, progress);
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
                                                           .reasons = std::move(placed.reasons)});
    lay_out(*program, fusion,
            with_recomputation(std::move(kernels), program->graph, fusion, recomputation,
                               [&](const std::vector<Step>& trial) {
                                 lay_out(*program, fusion, trial);
                                 return arena_bytes(*program);
                               }));
    weights_.supply(*program, settings_.threads, progress);
    return program;
  }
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
