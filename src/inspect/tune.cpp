// A candidate is judged by the whole model's time, in turns with the best so far: a kernel that is
// faster by itself may slow its neighbours down.
#include "inspect/tune.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "codegen/indexing.h"
#include "device/deadline.h"
#include "inspect/diff.h"
#include "runtime/open.h"

namespace graft {
namespace {

constexpr int turns_in_a_round = 11;
constexpr double settling_seconds = 0.04, timing_seconds = 0.02;
constexpr double least_gain = 0.015, least_kernel_gain = 0.03;
/// Of the largest output. Another order of summing stays far below these.
constexpr double tolerance = 1e-4, tolerance_of_halves = 3e-2;

struct OutOfTime : std::exception {};

double median(std::vector<double> numbers) {
  std::ranges::nth_element(numbers, numbers.begin() + std::ssize(numbers) / 2);
  return numbers[numbers.size() / 2];
}

/// The kernels whose anchors have one signature.
struct Family {
  double seconds = 0;
  const Provider* provider = nullptr;
  std::set<std::string> nodes;
};

using Families = std::map<uint64_t, Family>;

class Tuner {
 public:
  Tuner(std::string path, Settings settings, double seconds, Stopwatch stopwatch)
      : path_(std::move(path)),
        settings_(std::move(settings)),
        budget_(seconds),
        stopwatch_(std::move(stopwatch)) {
    settings_.debugging = {};
    settings_.share = "graft tune";  // All candidates then have the same threads and weights.
    plain_ = best_ = open({});
    if (settings_.fallback == "warn") settings_.fallback = "allow";
  }

  const std::vector<Port>& ports() const { return plain_->model().inputs; }

  Tuned run(const NamedTensors& inputs) {
    inputs_ = read_only(inputs);
    expected_ = plain_->run(inputs_);
    if (!is_expected(plain_->run(inputs_)))
      throw bad_input("its outputs differ from run to run, so no candidate could be checked")
          .remedy("export it without random ops, or give them a seed")
          .at(path_);
    result_.before_ms = result_.after_ms =
        1e3 * median({time(*plain_), time(*plain_), time(*plain_)});
    try {
      check_stored();
      for (int variant = 1; try_variant(variant);) ++variant;
      try_providers();
      result_.is_complete = true;
    } catch (const OutOfTime&) {
      // What was found so far is stored.
    }
    return result_;
  }

 private:
  std::shared_ptr<Runner> open(const Tuning& tuning) const {
    const auto workshop = std::make_shared<Workshop>(settings_);
    workshop->tuning = tuning;
    return std::make_shared<Runner>(open_model(ModelFile::open(path_), settings_), workshop);
  }

  void mind_the_time() const {
    if (budget_.has_passed()) throw OutOfTime();
  }

  double time(Runner& runner) const { return stopwatch_(runner, inputs_); }

  int64_t turns() const {
    return std::clamp<int64_t>(std::llround(400 / result_.before_ms), 9, 400);
  }

  bool is_expected(const Tensors& outputs) const {
    return std::ranges::equal(outputs, expected_, [&](const Tensor& x, const Tensor& expected) {
      const bool has_halves = settings_.precision != "keep" || is_half(x.dtype());
      return relative_error(x, expected) <= (has_halves ? tolerance_of_halves : tolerance);
    });
  }

  /// Null if it fails, or gives other outputs.
  std::shared_ptr<Runner> checked(const Tuning& tuning) {
    mind_the_time();
    const std::shared_ptr<Runner> runner = open(tuning);
    bool is_right = false;
    try {
      is_right = is_expected(runner->run(inputs_, {.poll = [&] { mind_the_time(); }}));
    } catch (const Error&) {
      // It counts as wrong.
    }
    ++result_.tried;
    result_.wrong += is_right ? 0 : 1;
    return is_right ? runner : nullptr;
  }

  /// The threads of the other's library may spin on for a while, so the first runs do not count.
  double settled_time(Runner& runner) const {
    mind_the_time();
    for (double spent = 0; spent < settling_seconds;) spent += time(runner);
    std::vector<double> times;
    for (double spent = 0; spent < timing_seconds;) spent += times.emplace_back(time(runner));
    return median(times);
  }

  /// Its time as a share of the best's, if it wins beyond doubt, twice.
  std::optional<double> advantage_of(Runner& rival) const {
    std::vector<double> all;
    for (int round = 0; round < 2; ++round) {
      std::vector<double> ratios;
      for (int turn = 0; turn < turns_in_a_round; ++turn) {
        const double own = settled_time(rival);
        ratios.push_back(own / settled_time(*best_));
      }
      const auto count = static_cast<double>(ratios.size());
      const auto wins =
          static_cast<double>(std::ranges::count_if(ratios, [](double x) { return x < 1; }));
      if (median(ratios) > 1 - least_gain || wins < count / 2 + std::sqrt(count))
        return std::nullopt;
      all.insert(all.end(), ratios.begin(), ratios.end());
    }
    return median(all);
  }

  bool challenge(const Tuning& tuning) {
    const std::shared_ptr<Runner> rival = tuning != result_.tuning ? checked(tuning) : nullptr;
    const std::optional<double> ratio = rival ? advantage_of(*rival) : std::nullopt;
    if (!ratio) return false;
    best_ = rival, result_.tuning = tuning, result_.after_ms *= *ratio;
    store();
    return true;
  }

  void store() const {
    for (const auto& stage : plain_->stages())
      if (stage->program) store_tuning(stage->program->tuning_key, result_.tuning, settings_);
  }

  /// What an earlier tuning found has to win again.
  void check_stored() {
    for (const auto& stage : plain_->stages())
      if (const Tuning old =
              stage->program ? load_tuning(stage->program->tuning_key, settings_) : Tuning();
          old != Tuning())
        return challenge(old) ? void() : store();
  }

  /// The median time of each one's families, taken in turns.
  std::vector<Families> survey(const std::vector<Runner*>& runners) const {
    std::vector<Families> all(runners.size());
    std::vector<std::map<uint64_t, std::vector<double>>> times(runners.size());
    for (int64_t turn = 0; turn < turns() / 2; ++turn)
      for (size_t i = 0; i < runners.size(); ++i) {
        mind_the_time();
        runners[i]->run(inputs_, {}, [&](Scene& scene) {
          const Deadline start(0);
          scene.carry_out();
          const double seconds = start.elapsed().count();
          const Step& step = scene.step;
          if (step.provider == nullptr || !is_anchor(*step.region.anchor)) return;
          const uint64_t signature = step.region.anchor->signature();
          std::vector<double>& own = times[i][signature];
          own.resize(turn + 1);
          own.back() += seconds;
          Family& family = all[i][signature];
          family.provider = step.provider;
          for (const Node* node : turn == 0 ? step.region.nodes : std::vector<const Node*>())
            for (const auto& origin : node->origins) family.nodes.insert(origin->name);
        });
      }
    for (size_t i = 0; i < runners.size(); ++i)
      for (auto& [signature, family] : all[i]) family.seconds = median(times[i][signature]);
    return all;
  }

  /// Gives it to every family at once, and keeps it for those that gain. False if there is none.
  bool try_variant(int variant) {
    if (families_.empty()) families_ = survey({plain_.get()})[0];
    Tuning everywhere = result_.tuning, chosen = result_.tuning;
    bool has_any = false;
    for (const auto& [signature, family] : families_)
      if (variant < family.provider->variant_count())
        everywhere.variants[signature] = variant, has_any = true;
    const std::shared_ptr<Runner> rival = has_any ? checked(everywhere) : nullptr;
    if (!rival) return has_any;
    std::vector<Families> both = survey({best_.get(), rival.get()});
    for (const auto& [signature, family] : both[1])
      if (everywhere.variants.contains(signature) &&
          family.seconds < (1 - least_kernel_gain) * both[0][signature].seconds)
        chosen.variants[signature] = variant;
    challenge(chosen);
    return true;
  }

  /// Another provider changes layouts too, so it is tried on all families, and then on each that
  /// matters, the longest first.
  void try_providers() {
    if (settings_.provider != "auto") return;
    std::vector<Family> candidates(1);
    for (const auto& [signature, family] : families_) {
      candidates[0].nodes.insert(family.nodes.begin(), family.nodes.end());
      if (1e3 * family.seconds > 0.05 * result_.before_ms && families_.size() > 1)
        candidates.push_back(family);
    }
    std::ranges::sort(candidates.begin() + 1, candidates.end(), std::greater(), &Family::seconds);
    std::set<std::string> kinds;
    for (const auto& provider : plain_->device().providers()) kinds.emplace(provider->kind_name());
    for (const Family& family : candidates)
      for (const std::string& kind : kinds) {
        const auto has_it = [&](const auto& each) {
          return each.second.provider->kind_name() == kind;
        };
        if (std::ranges::all_of(families_, has_it)) continue;
        Tuning tuning = result_.tuning;
        for (const std::string& node : family.nodes) tuning.providers[node] = kind;
        challenge(tuning);
      }
  }

  const std::string path_;
  Settings settings_;
  const Deadline budget_;
  const Stopwatch stopwatch_;
  std::shared_ptr<Runner> plain_, best_;
  NamedTensors inputs_;
  Tensors expected_;
  Families families_;  ///< Without any tuning.
  Tuned result_;
};

}  // namespace

double time_by_the_clock(Runner& runner, const NamedTensors& inputs) {
  const Deadline start(0);
  runner.run(inputs);
  return start.elapsed().count();
}

Tuned tune(const std::string& path, const Settings& settings, double seconds,
           const std::function<NamedTensors(const std::vector<Port>&)>& inputs_for,
           Stopwatch stopwatch) {
  if (!settings.writes_cache)
    throw bad_input("what tuning finds is kept in the cache, which cannot be written")
        .remedy("cache=on, with a cache_dir");
  Tuner tuner(path, settings, seconds, std::move(stopwatch));
  return tuner.run(inputs_for(tuner.ports()));
}

}  // namespace graft
