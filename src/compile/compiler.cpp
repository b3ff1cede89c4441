#include "compile/compiler.h"

#include "base/error.h"
#include "compile/layouts.h"
#include "compile/prepare.h"
#include "compile/schedule.h"
#include "device/catalog.h"
#include "transform/widen.h"

namespace graft {
namespace {

/// The requested device, and those to fall back on.
std::vector<std::unique_ptr<Device>> open_devices(const Settings& settings, KernelCache& cache) {
  std::vector<std::unique_ptr<Device>> devices;
  auto open = [&](const std::string& name) {
    devices.push_back(std::make_unique<Device>(name, settings, cache));
  };
  open(settings.device);
  check_plugin_options(settings);
  const std::string name = devices.front()->name();
  if (name != "ref" && name != "cpu" && installed_plugins(settings).contains("cpu")) open("cpu");
  if (name != "ref") open("ref");
  return devices;
}

}  // namespace

Compiler::Compiler(const Settings& settings, Rules simplifications)
    : settings_(settings),
      simplifications_(std::move(simplifications)),
      cache_(settings.cache_dir),
      devices_(open_devices(settings, cache_)),
      placer_(devices_, settings.provider) {
  // The oracle must not share the mistakes of what it checks.
  if (devices_.front()->name() == "ref") raisings_ = simplifications_ = {};
}

std::shared_ptr<const Program> Compiler::compile(const Graph& imported) {
  Progress progress("compiling the graph");
  Graph graph = widen_halves(imported);
  graph = rewrite(graph, raisings_);
  graph = rewrite(graph, simplifications_);

  for (;;) {
    auto program = std::make_shared<Program>();
    program->graph = decompose_refused(graph, placer_);
    program->graph = rewrite(program->graph, simplifications_);
    program->graph = select_layouts(program->graph, placer_);
    const Fusion fusion = fuse(program->graph, placer_);
    program->fallbacks = find_fallbacks(fusion, placer_);
    report_fallbacks(*program);

    auto kernels = prepare_kernels(fusion, placer_, settings_.threads, progress);
    if (!kernels) continue;
    schedule(*program, fusion, std::move(*kernels));
    weights_.supply(*program, settings_.threads, progress);
    return program;
  }
}

void Compiler::report_fallbacks(const Program& program) {
  if (program.fallbacks.empty() || settings_.fallback == "allow") return;
  const Fallback& first = program.fallbacks.front();
  const std::string summary = sformat(
      "'{}' cannot compute {} of the model's nodes; the first is {} '{}' ({})",
      placer_.requested().name(), program.fallbacks.size(), first.op, first.node, first.reason);
  if (settings_.fallback == "error")
    throw failure("{}", summary)
        .remedy(sformat("set fallback=warn to run them on '{}'", first.device));
  if (std::exchange(last_warning_, summary) != summary)
    warn(sformat("{}; they run on '{}' instead", summary, first.device));
}

}  // namespace graft
