#include "inspect/profile.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "compile/work.h"
#include "inspect/limits.h"
#include "runtime/report.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

/// What one step came to in one run. In a loop, that is many calls.
struct Sample {
  double seconds = 0, flops = 0, bytes = 0;
  int64_t calls = 0;

  void add(const Sample& more) {
    seconds += more.seconds;
    flops += more.flops;
    bytes += more.bytes;
    calls += more.calls;
  }
};

Sample median(std::vector<Sample> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle, {}, &Sample::seconds);
  return *middle;
}

Json describe_copy(const Step& step, const Binding& binding) {
  const Value value = binding.program->slots[step.slots[0]].value;
  const Json tensors = Json::array({value ? describe(value, binding) : "the checks of indices"});
  const char* op = step.lane == Lane::upload     ? "upload"
                   : step.lane == Lane::download ? "download"
                                                 : "copy";
  return {{"device", binding.program->device->name()},
          {"provider", nullptr},
          {"ops", {op}},
          {"origins", Json::array()},
          {"origin_ops", Json::array()},
          {"inputs", tensors},
          {"outputs", tensors}};
}

/// Tells steps apart, whatever their symbols, and even if their Program was dropped and compiled
/// again.
std::string identity(const Program& program, size_t index) {
  const Step& step = program.steps[index];
  std::string text = sformat("{} {}", index, static_cast<int>(step.lane));
  for (const int slot : step.slots)
    if (const Value value = slot != Step::none ? program.slots[slot].value : Value())
      text += sformat(" {} {}", value->label(), value.type());
  return text;
}

class Profiler {
 public:
  explicit Profiler(int64_t runs) : runs_(runs) {}

  void run(Runner& runner, const std::map<std::string, Tensor>& inputs) {
    // The rest waits until the run is over, when it disturbs no cache and no thread.
    timed_.clear();
    const auto start = std::chrono::steady_clock::now();
    runner.run(inputs, {}, [&](Scene& scene) {
      const auto before = std::chrono::steady_clock::now();
      scene.carry_out();
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - before;
      timed_.push_back({scene.binding.shared_from_this(), scene.index, time.count()});
    });
    const std::chrono::duration<double> whole = std::chrono::steady_clock::now() - start;

    const size_t run = between_.size();
    between_.push_back({whole.count()});
    for (const auto& [binding, step, seconds] : timed_) {
      const auto& [row, work] = account(binding, step);
      rows_[row].samples[run].add({seconds, work.flops, work.bytes, 1});
      between_[run].seconds -= seconds;
    }
  }

  Json report(KernelCache& cache) const {
    std::map<Device*, Limits> limits;
    Json sources = Json::array();
    Json kernels = Json::array();
    Sample total;
    Ideal ideal;
    for (const auto& [description, device, samples] : rows_) {
      if (device != nullptr && !limits.contains(device))
        sources.push_back(describe_limits(*device, limits[device] = find_limits(*device, cache)));
      const Sample sample = median(samples);
      const Ideal own = ideal_for(sample, limits[device]);
      kernels.emplace_back(description).update(figures(sample, own));
      kernels.back()["min_ms"] = std::ranges::min(samples, {}, &Sample::seconds).seconds * 1e3;
      total.add(sample);
      ideal = {ideal.arithmetic + own.arithmetic, ideal.memory + own.memory};
    }
    Json summary = figures(total, ideal);
    summary["between_ms"] = median(between_).seconds * 1e3;
    return {{"kernels", kernels}, {"total", summary}, {"limits", sources}};
  }

 private:
  struct Row {
    Json description;             ///< At the sizes of its first call.
    Device* device;               ///< Null for a copy.
    std::vector<Sample> samples;  ///< By run.
  };
  struct Timed {
    std::shared_ptr<const Binding> binding;
    size_t step;
    double seconds;
  };
  struct Account {
    size_t row;
    Work work;
  };
  /// The seconds that some work would take at each of the limits.
  struct Ideal {
    double arithmetic = 0, memory = 0;
  };

  const Account& account(const std::shared_ptr<const Binding>& binding, size_t index) {
    std::map<size_t, Account>& known = accounts_[binding];
    if (const auto found = known.find(index); found != known.end()) return found->second;
    const Step& step = binding->program->steps[index];
    const bool is_copy = step.provider == nullptr;
    const auto [place, is_new] =
        places_.try_emplace(identity(*binding->program, index), rows_.size());
    if (is_new)
      rows_.push_back({is_copy ? describe_copy(step, *binding) : describe_kernel(step, *binding),
                       is_copy ? nullptr : &step.provider->device, std::vector<Sample>(runs_)});
    const auto copied = static_cast<double>(binding->steps[index].amount);
    return known[index] = {place->second, is_copy ? Work{.bytes = copied}
                                                  : work_of(step.region, binding->symbols)};
  }

  static Ideal ideal_for(const Sample& sample, const Limits& limits) {
    if (limits.source == Limits::Source::unknown) return {};
    return {sample.flops / limits.flops, sample.bytes / limits.bytes};
  }

  static Json figures(const Sample& sample, const Ideal& ideal) {
    const auto rate = [&](double amount) { return amount > 0 ? amount / sample.seconds : 0; };
    const double longest = std::max(ideal.arithmetic, ideal.memory);
    const char* bound = ideal.arithmetic > ideal.memory ? "arithmetic" : "memory";
    return {{"calls", sample.calls},
            {"ms", sample.seconds * 1e3},
            {"flops", sample.flops},
            {"bytes", sample.bytes},
            {"gflops", rate(sample.flops) / 1e9},
            {"gb_per_s", rate(sample.bytes) / 1e9},
            {"share", longest > 0 ? Json(rate(longest)) : Json()},
            {"bound", longest > 0 ? Json(bound) : Json()}};
  }

  static Json describe_limits(const Device& device, const Limits& limits) {
    constexpr const char* sources[] = {"measured", "declared", "unknown"};
    return {{"device", device.name()},
            {"source", sources[static_cast<size_t>(limits.source)]},
            {"gflops", limits.flops / 1e9},
            {"gb_per_s", limits.bytes / 1e9}};
  }

  size_t runs_;
  std::vector<Timed> timed_;
  std::vector<Row> rows_;  ///< In the order in which they first ran.
  std::vector<Sample> between_;
  std::map<std::string, size_t> places_;  ///< Of the rows, by identity.
  std::map<std::weak_ptr<const Binding>, std::map<size_t, Account>, std::owner_less<>> accounts_;
};

}  // namespace

Json profile(Runner& runner, const std::map<std::string, Tensor>& inputs, int64_t runs,
             const Settings& settings) {
  Profiler profiler(runs);
  {
    Progress progress("timing kernels", runs);
    for (int64_t run = 0; run < runs; ++run, progress.advance()) profiler.run(runner, inputs);
  }
  KernelCache cache(settings);
  return profiler.report(cache);
}

}  // namespace graft
