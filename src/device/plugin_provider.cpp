#include "device/plugin_provider.h"

#include <bit>

#include "base/alarm.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "codegen/simt/simt.h"
#include "device/deadline.h"
#include "device/device.h"
#include "device/kernel_cache.h"
#include "device/region_view.h"
#include "export/onnx.h"
#include "ops/gather.h"
#include "ops/movement.h"

namespace graft {
namespace {

/// Each counts memory that the plugin holds as in use, for as long as it lives.
using Claims = std::vector<std::shared_ptr<const void>>;

class PluginKernel final : public Kernel {
 public:
  PluginKernel(Device& device, const graft_provider& calls, std::shared_ptr<graft_kernel> handle,
               Claims claims)
      : device_(device),
        driver_(*device.driver()),
        calls_(calls),
        claims_(std::move(claims)),
        handle_(std::move(handle)) {}

  void launch(const Region& /*region*/, const graft_launch& launch) const override {
    auto call = [&] { return driver_.call(calls_.launch, handle_.get(), &launch); };
    driver_.check(device_.with_room(call), "launch a kernel");
  }

  int64_t workspace(const graft_region& sized) const override {
    uint64_t bytes = 0;
    if (calls_.workspace != nullptr)
      driver_.check(driver_.call(calls_.workspace, handle_.get(), &sized, &bytes),
                    "size a workspace");
    return static_cast<int64_t>(bytes);
  }

  std::optional<std::string_view> image() const override {
    const void* bytes = nullptr;
    size_t count = 0;
    if (calls_.save == nullptr || calls_.load == nullptr ||
        driver_.call(calls_.save, handle_.get(), &bytes, &count) != GRAFT_OK)
      return std::nullopt;
    return std::string_view(static_cast<const char*>(bytes), count);
  }

 private:
  Device& device_;
  const Driver& driver_;
  const graft_provider& calls_;
  Claims claims_;
  std::shared_ptr<graft_kernel> handle_;
};

std::shared_ptr<graft_kernel> own(const std::shared_ptr<Driver>& driver,
                                  const graft_provider& calls, graft_kernel* kernel) {
  return {kernel, [driver, release = calls.release](graft_kernel* done) {
            driver->release(release, done);
          }};
}

/// A call to `prepare`, with all that it needs if it outlives those who asked for it.
struct Preparation {
  std::shared_ptr<Driver> driver;
  graft_provider calls;
  std::shared_ptr<const RegionView> shown;
  graft_status status = GRAFT_FAILED;
  std::string problem;
  std::shared_ptr<graft_kernel> kernel;

  void run() {
    graft_kernel* handle = nullptr;
    status = driver->call(calls.prepare, &shown->view, &handle);
    if (status == GRAFT_OK) kernel = own(driver, calls, handle);
    if (status != GRAFT_OK) problem = last_plugin_message();
  }
};

/// Of the `library` or `graph` kind.
class PluginProvider : public Provider {
 public:
  PluginProvider(Device& device, const graft_provider& calls)
      : Provider(device, calls.name, calls.kind, calls.kind == GRAFT_GENERATED ? 0 : calls.habits),
        calls_(calls) {}

  Answer supports(const Region& region) const override {
    const Node& node = *region.anchor;
    if (node.op->is_tailored)
      return fuses() ? Answer(Offer()) : Refusal{"it is a generator's own op"};
    // Between row-major tensors it moves nothing, so it needs no kernel. It is only seen
    // to be a view if it does not trade a symbol for a number.
    if (kind == GRAFT_LIBRARY && node.is(Reshape::op) && region.nodes.size() == 1 &&
        node.type().count() == node.operands[0].type().count())
      return Offer{{{{Layout()}}, {Layout()}}};

    if (has(GRAFT_WANTS_ONNX))
      if (std::string reason = onnx_refusal(region, onnx_style()); !reason.empty())
        return Refusal{std::move(reason)};

    std::vector<graft_layout> operands(node.operands.size());
    std::vector<graft_layout> results(node.types.size());
    graft_terms answer{sizeof answer, operands.data(), results.data()};
    const std::shared_ptr<const RegionView> shown = show(region);
    if (calls_.supports != nullptr &&
        device.driver()->call(calls_.supports, &shown->view, &answer) != GRAFT_OK)
      return Refusal{last_plugin_message()};
    Offer offer{.cost = answer.cost > 0 ? answer.cost : 1};
    try {
      for (size_t i = 0; i < operands.size(); ++i)
        offer.terms.operands.push_back({layout_from(operands[i], node.operands[i].rank())});
      for (size_t i = 0; i < results.size(); ++i)
        offer.terms.results.push_back(layout_from(results[i], node.types[i].rank()));
    } catch (const Error& error) {
      throw failure("the provider '{}' of '{}' gave bad terms for {}: {}", name, device.name(),
                    node.label(), error.what());
    }
    return offer;
  }

  Recipe recipe(const Region& region, int /*variant*/) const override {
    Recipe recipe;
    for (const Node* node : region.nodes)
      if (picks_by_index(*node)) recipe.checked.push_back(node);
    return recipe;
  }

  std::shared_ptr<const Kernel> prepare(const Region& region, const Recipe& /*recipe*/,
                                        KernelCache& /*cache*/) const override {
    // Such a kernel is prepared where the compiled model is loaded.
    if (device.driver()->is_absent && calls_.save == nullptr) return nullptr;
    Claims claims = claim_weights(region);
    const std::shared_ptr<RegionView> shown = show(region);
    if (has(GRAFT_OWNS_WEIGHTS)) shown->show_weights(region);
    if (has(GRAFT_WANTS_ONNX)) shown->show_onnx(to_onnx(region, onnx_style()));
    return kernel_of(build(shown), std::move(claims));
  }

  std::shared_ptr<const Kernel> restore(const Region& region, const Recipe& recipe,
                                        std::string_view image) const override {
    if (calls_.load == nullptr) return Provider::restore(region, recipe, image);
    Claims claims = claim_weights(region);
    graft_kernel* kernel = nullptr;
    device.driver()->check(device.driver()->call(calls_.load, image.data(), image.size(), &kernel),
                           "load a kernel");
    return kernel_of(own(device.driver(), calls_, kernel), std::move(claims));
  }

  std::vector<std::string> needs() const override { return words_or_identity(calls_.needs); }
  std::vector<std::string> offers() const override { return words_or_identity(calls_.offers); }
  bool needs_view() const override { return !fuses(); }

 protected:
  OnnxStyle onnx_style() const { return {has(GRAFT_STATIC_SHAPES), has(GRAFT_OWNS_WEIGHTS)}; }

  std::shared_ptr<RegionView> show(const Region& region) const {
    if (!has(GRAFT_STATIC_SHAPES)) return std::make_shared<RegionView>(region);
    return std::make_shared<RegionView>(region, region.anchor->graph->symbols().hints());
  }

  std::shared_ptr<graft_kernel> build(const std::shared_ptr<const RegionView>& shown) const {
    const auto job = std::make_shared<Preparation>(Preparation{device.driver(), calls_, shown});
    const graft_status status = device.with_room([&] {
      const bool has_returned = finishes_within(patience(), [job] { job->run(); });
      Alarm::check();
      if (!has_returned)
        throw failure("it did not return within {} s (see the option timeout)", patience());
      return job->status;
    });
    if (status != GRAFT_OK) throw failure("{}", job->problem);
    return job->kernel;
  }

  std::shared_ptr<const Kernel> kernel_of(std::shared_ptr<graft_kernel> handle,
                                          Claims claims = {}) const {
    return std::make_shared<PluginKernel>(device, calls_, std::move(handle), std::move(claims));
  }

  const graft_provider calls_;
  mutable ForkSafeMutex mutex_;

 private:
  std::vector<std::string> words_or_identity(const char* words) const {
    if (words != nullptr) return split_list(words, ' ');
    return {sformat("the build {:.8}", digest(calls_.identity != nullptr ? calls_.identity : ""))};
  }

  /// The weights that it copies to the device count toward `memory_limit`, each of them once.
  Claims claim_weights(const Region& region) const {
    if (!has(GRAFT_OWNS_WEIGHTS) || device.space() == Space::host) return {};
    Claims claims;
    const std::lock_guard lock(mutex_);
    std::erase_if(claimed_, [](const auto& entry) { return entry.second.expired(); });
    for (const Value weight : region.weights) {
      std::weak_ptr<const void>& shared = claimed_[fingerprint(weight)];
      if (claims.emplace_back(shared.lock()).use_count() == 0)
        shared = claims.back() =
            device.memory(Space::device).adopt({}, weight.type().bytes().constant()).owner;
    }
    return claims;
  }

  mutable std::map<uint64_t, std::weak_ptr<const void>> claimed_;  ///< By fingerprint.
};

/// A kernel for work-groups has an argument for each symbol, so it is only given its own.
class GroupKernel final : public Kernel {
 public:
  GroupKernel(std::shared_ptr<const Kernel> kernel, const Recipe& recipe)
      : kernel_(std::move(kernel)), group_size_(recipe.group_size), symbols_(recipe.symbols) {}

  void launch(const Region& region, const graft_launch& launch) const override {
    Ints values;
    for (const int id : symbols_) values.push_back(launch.symbols[id]);
    graft_launch own = launch;
    own.symbol_count = values.size(), own.symbols = values.data(), own.group_size = group_size_;
    if (launch.tasks > 0) kernel_->launch(region, own);
  }

  std::optional<std::string_view> image() const override { return kernel_->image(); }

 private:
  std::shared_ptr<const Kernel> kernel_;
  int64_t group_size_;
  std::vector<int> symbols_;
};

/// Each execution model has the same functions, in the namespace of its target.
using Target = std::variant<simd::Target, simt::Target>;

Target target_of(const graft_provider& calls) {
  const graft_target target = calls.target != nullptr ? extended(*calls.target) : graft_target{};
  if (target.vector_bytes < 4 || target.vector_bytes > 256 ||
      !std::has_single_bit(static_cast<unsigned>(target.vector_bytes)))
    throw bad_input(
        "the provider '{}' needs a target whose vector_bytes is a power of two from 4 to 256",
        calls.name);
  const int lanes = target.vector_bytes / 4, registers = std::max(target.registers, 4);
  const int workers = std::max(target.workers, 1);
  const char* prelude = target.prelude != nullptr ? target.prelude : "";
  if (target.group_size <= 0)
    return simd::Target{lanes, registers, workers, target.cache_bytes, prelude};
  if (target.local_bytes < simt::least_local_bytes)
    throw bad_input("the provider '{}' needs a target with at least {} local_bytes", calls.name,
                    simt::least_local_bytes);
  return simt::Target{std::min(lanes, simt::longest_run(target.local_bytes)),
                      registers,
                      workers,
                      target.group_size,
                      target.lockstep > 1,
                      target.local_bytes,
                      prelude};
}

class GeneratedProvider final : public PluginProvider {
 public:
  GeneratedProvider(Device& device, const graft_provider& calls)
      : PluginProvider(device, calls), target_(target_of(calls)) {
    salt_ = digest(sformat("{} {} {} {}", device.identity(), name,
                           calls.identity != nullptr ? calls.identity : "", whole_source({})));
  }

  Answer supports(const Region& region) const override {
    Answer answer = PluginProvider::supports(region);
    Offer* offer = std::get_if<Offer>(&answer);
    if (offer == nullptr) return answer;
    const Node& node = *region.anchor;
    std::string reason = std::visit([&](auto& target) { return refusal(node, target); }, target_);
    if (!reason.empty()) return Refusal{std::move(reason), node.is(Op::Kind::composite)};
    offer->terms = std::visit([&](auto& target) { return terms(node, target); }, target_);
    return answer;
  }

  Recipe recipe(const Region& region, int variant) const override {
    return std::visit([&](auto& target) { return generate(region, varied(target, variant)); },
                      target_);
  }
  int variant_count() const override {
    return std::visit([](auto& target) { return target.variant_count; }, target_);
  }
  std::string whole_source(const Recipe& recipe) const override {
    return std::visit([&](auto& target) { return with_prelude(recipe.source, target); }, target_);
  }
  const simd::Target* target() const override { return std::get_if<simd::Target>(&target_); }

  std::shared_ptr<const Kernel> prepare(const Region& region, const Recipe& recipe,
                                        KernelCache& cache) const override {
    const std::string key = digest(salt_ + recipe.source);
    {
      const std::lock_guard lock(mutex_);
      if (auto kernel = alive_[key].lock()) return kernel;
    }
    auto kernel = load(region, recipe, cache, key);
    if (!kernel) kernel = compile(region, recipe, cache, key);
    const std::lock_guard lock(mutex_);
    std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
    alive_[key] = kernel;
    return kernel;
  }

  std::shared_ptr<const Kernel> restore(const Region& region, const Recipe& recipe,
                                        std::string_view image) const override {
    return for_groups(PluginProvider::restore(region, recipe, image), recipe);
  }

 private:
  static std::shared_ptr<const Kernel> for_groups(std::shared_ptr<const Kernel> kernel,
                                                  const Recipe& recipe) {
    return recipe.group_size > 0 ? std::make_shared<GroupKernel>(kernel, recipe) : kernel;
  }

  std::shared_ptr<const Kernel> load(const Region& region, const Recipe& recipe, KernelCache& cache,
                                     const std::string& key) const try {
    const std::optional<std::string> image =
        device.driver()->is_absent ? std::nullopt : cache.find(key);
    if (!image) return nullptr;
    auto kernel = restore(region, recipe, *image);
    ++cache.loaded;
    return kernel;
  } catch (const Error&) {
    return nullptr;
  }

  std::shared_ptr<const Kernel> compile(const Region& region, const Recipe& recipe,
                                        KernelCache& cache, const std::string& key) const {
    const std::shared_ptr<RegionView> shown = show(region);
    shown->show_source(whole_source(recipe));
    const std::shared_ptr<const Kernel> kernel = kernel_of(build(shown));
    ++cache.compiled;
    if (const auto image = kernel->image(); image && !device.driver()->is_absent)
      cache.keep(key, *image);
    return for_groups(kernel, recipe);
  }

  Target target_;
  std::string salt_;
  mutable std::map<std::string, std::weak_ptr<const Kernel>> alive_;
};

}  // namespace

std::unique_ptr<Provider> plugin_provider(Device& device, const graft_provider& calls) {
  if (calls.name == nullptr || calls.prepare == nullptr || calls.launch == nullptr)
    throw bad_input("each provider needs a name, `prepare` and `launch`");
  if (static_cast<unsigned>(calls.kind) > GRAFT_GRAPH || calls.habits >= 2 * GRAFT_LAST_RESORT) {
    warn(sformat("the provider '{}' of '{}' needs a newer graft, and is left out", calls.name,
                 device.name()));
    return nullptr;
  }
  if ((calls.habits & GRAFT_ALLOCATES_OUTPUTS) != 0 && device.space() == Space::host)
    throw bad_input("the provider '{}' allocates its outputs, so its device cannot have `wrap`",
                    calls.name);
  if (calls.kind == GRAFT_GENERATED) return std::make_unique<GeneratedProvider>(device, calls);
  return std::make_unique<PluginProvider>(device, calls);
}

}  // namespace graft
