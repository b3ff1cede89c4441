#include "compile/compiler.h"

#include "base/error.h"
#include "compile/fallbacks.h"
#include "compile/halves.h"
#include "compile/islands.h"
#include "compile/layouts.h"
#include "compile/order.h"
#include "compile/prepare.h"
#include "compile/schedule.h"
#include "device/catalog.h"
#include "transform/widen.h"

namespace graft {
namespace {

Devices open_devices(const Settings& settings) {
  Devices devices = {open_device(settings.device, settings)};
  check_plugin_options(settings);
  if (const char* warning = devices.front()->description().warning) warn(warning);
  const std::string name = devices.front()->name();
  if (name != "ref" && name != "cpu" && installed_plugins(settings).contains("cpu"))
    if (auto cpu = open_device("cpu", settings); cpu->space() == Space::host)
      devices.push_back(std::move(cpu));
  if (name != "ref") devices.push_back(open_device("ref", settings));
  return devices;
}

void warn_of(const std::vector<Setback>& setbacks) {
  const auto& [provider, node, log] = setbacks.front();
  warn(sformat("{} could not compile {}{}, and the next provider is tried: {}", provider, node,
               setbacks.size() > 1 ? sformat(" and {} more", setbacks.size() - 1) : "", log));
}

}  // namespace

Compiler::Compiler(const Settings& settings, Rules simplifications)
    : settings_(settings),
      simplifications_(std::move(simplifications)),
      cache_(settings.cache_dir),
      devices_(open_devices(settings)),
      wishes_(settings_),
      placer_(devices_) {
  // The oracle must not share the mistakes of what it checks.
  if (device().name() == "ref") raisings_ = simplifications_ = {};
}

std::shared_ptr<const Program> Compiler::compile(const Graph& imported) {
  device().driver()->check_usable();
  wishes_.read(imported);
  Progress progress("compiling the graph");
  const Graph raised = rewrite(imported, raisings_);

  for (;;) {
    placer_.forget();
    const Graph graph = widen_halves(
        raised, [&](const Node& node) { return needs_halves(node, placer_, wishes_); });
    Placed placed = place(rewrite(graph, simplifications_), placer_, wishes_);
    placed = place(rewrite(placed.graph, simplifications_), placer_, wishes_);
    if (auto exiles = find_small_islands(placed, placer_);
        !exiles.empty() && settings_.fallback != "error")
      placed = place(std::move(placed.graph), placer_, wishes_, std::move(exiles));
    placed = select_layouts(placed, placer_);
    const Fusion fusion = fuse(placed);
    std::vector<Fallback> fallbacks = find_fallbacks(placed, fusion);
    const std::string summary = summarise(fallbacks, device());
    if (!summary.empty() && settings_.fallback == "error")
      throw failure("{}", summary).remedy("set fallback=warn to run them on the host");

    auto [kernels, setbacks] =
        prepare_kernels(placed, fusion, placer_, cache_, settings_.threads, progress);
    if (!setbacks.empty()) {
      warn_of(setbacks);
      setbacks_.insert(setbacks_.end(), setbacks.begin(), setbacks.end());
      continue;
    }
    if (!summary.empty() && settings_.fallback == "warn" &&
        std::exchange(last_warning_, summary) != summary)
      warn(sformat("{}; they run on '{}' instead", summary, fallbacks.front().device));

    const auto program = std::make_shared<Program>(Program{.device = &device(),
                                                           .graph = std::move(placed.graph),
                                                           .fallbacks = std::move(fallbacks),
                                                           .setbacks = setbacks_});
    schedule(*program, fusion, std::move(kernels));
    order_lanes(*program);
    weights_.supply(*program, settings_.threads, progress);
    return program;
  }
}

}  // namespace graft
