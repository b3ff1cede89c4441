// `graft bench`: measures a model's load time, first run, steady latency, peak memory and kernels.
#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/machine_memory.h"
#include "base/options.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/print.h"
#include "cli/steps.h"
#include "inspect/profile.h"
#include "runtime/open.h"

namespace graft {
namespace {

constexpr int64_t fewest_runs = 5, most_runs = 100'000;
constexpr int64_t most_profiled_runs = 1000;
constexpr double budget_ms = 2000;

class Stopwatch {
 public:
  double ms() const { return std::chrono::duration<double, std::milli>(now() - start_).count(); }

 private:
  static std::chrono::steady_clock::time_point now() { return std::chrono::steady_clock::now(); }

  std::chrono::steady_clock::time_point start_ = now();
};

double time_run(Runner& runner, const NamedTensors& inputs) {
  const Stopwatch watch;
  runner.run(inputs);
  return watch.ms();
}

/// In ascending order. If `runs` is 0, the time budget decides.
std::vector<double> latencies(Runner& runner, const NamedTensors& inputs, int64_t runs) {
  Progress progress("timing runs", runs);
  const Stopwatch total;
  std::vector<double> times;
  while (std::ssize(times) < (runs > 0 ? runs : most_runs)) {
    times.push_back(time_run(runner, inputs));
    progress.advance();
    if (runs == 0 && std::ssize(times) >= fewest_runs && total.ms() > budget_ms) break;
  }
  std::sort(times.begin(), times.end());
  return times;
}

class Bench final : public Command {
 public:
  std::vector<Flag> flags() override {
    return given_.with(
        {{"--runs", "N", "How many runs to time (default: two seconds' worth)", &runs_},
         {"--kernels", "", "Also time each kernel, against the device's limits", &kernels_},
         {"--json", "", "Print JSON", &json_}});
  }

  void run(const Options& options) override {
    if (runs_ < 0) throw bad_input("--runs cannot be {}", runs_).remedy("a positive number");
    const Stopwatch loading;
    const Settings settings(options);
    const auto opened = open_runner(ModelFile::open(given_.model), settings);
    Runner& runner = *opened;
    const double load = loading.ms();
    const NamedTensors inputs = given_.inputs(runner.model().inputs);
    const double first = time_run(runner, inputs);
    const std::vector<double> times = latencies(runner, inputs, runs_);
    const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
    const int64_t compiled = runner.stats().at("kernels_compiled");
    const int64_t peak = peak_resident_bytes();
    nlohmann::ordered_json kernels = nlohmann::ordered_json::object();
    if (kernels_)
      kernels =
          profile(runner, inputs,
                  runs_ > 0 ? runs_ : std::min(std::ssize(times), most_profiled_runs), settings);

    if (json_) {
      nlohmann::ordered_json report = {
          {"model", given_.model},       {"device", runner.workshop().settings().device},
          {"threads", settings.threads}, {"load_ms", load},
          {"first_run_ms", first},       {"kernels_compiled", compiled},
          {"runs", times.size()},        {"median_ms", median},
          {"min_ms", times.front()},     {"peak_memory_bytes", peak}};
      report.update(kernels);
      return print_json(report);
    }
    print_table({{"device", sformat("{}, threads: {}", runner.workshop().settings().device,
                                    settings.threads)},
                 {"load", sformat("{:.1f} ms", load)},
                 {"first run", sformat("{:.1f} ms, kernels compiled: {}", first, compiled)},
                 {"latency", sformat("median {:.4g} ms, min {:.4g} ms, runs: {}", median,
                                     times.front(), times.size())},
                 {"peak memory", sformat("{} MiB", peak >> 20)}});
    if (!kernels_) return;
    print("\n");
    print_profile(kernels);
  }

 private:
  ModelFlags given_;
  int64_t runs_ = 0;
  bool kernels_ = false, json_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace graft
