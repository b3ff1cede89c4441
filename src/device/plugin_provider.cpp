#include "device/plugin_provider.h"

#include <bit>

#include "base/error.h"
#include "base/fork.h"
#include "base/hash.h"
#include "device/device.h"
#include "device/region_view.h"

namespace graft {
namespace {

class PluginKernel final : public Kernel {
 public:
  PluginKernel(const Device& device, const graft_provider& calls, graft_kernel* handle)
      : device_(device), calls_(calls), handle_(handle) {}
  PluginKernel(const PluginKernel&) = delete;
  PluginKernel& operator=(const PluginKernel&) = delete;
  ~PluginKernel() override {
    if (calls_.release != nullptr) calls_.release(device_.handle(), handle_);
  }

  void launch(const Region& /*region*/, const graft_launch& launch) const override {
    device_.check(calls_.launch(device_.handle(), handle_, &launch), "launch a kernel");
  }

 private:
  const Device& device_;
  const graft_provider& calls_;
  graft_kernel* handle_;
};

/// Of the `library` or `graph` kind.
class PluginProvider : public Provider {
 public:
  PluginProvider(Device& device, const graft_provider& calls)
      : Provider(device, calls.name, calls.kind), calls_(calls) {}

  std::variant<Terms, Refusal> supports(const Node& node) const override {
    std::vector<graft_layout> operands(node.operands.size());
    std::vector<graft_layout> results(node.types.size());
    graft_terms answer{sizeof answer, operands.data(), results.data()};
    const RegionView shown(region_of(node));
    if (calls_.supports != nullptr &&
        calls_.supports(device.handle(), &shown.view, &answer) != GRAFT_OK)
      return Refusal{last_plugin_message()};
    Terms terms;
    for (size_t i = 0; i < operands.size(); ++i)
      terms.operands.push_back({layout_from(operands[i], node.operands[i].rank())});
    for (size_t i = 0; i < results.size(); ++i)
      terms.results.push_back(layout_from(results[i], node.types[i].rank()));
    return terms;
  }

  std::shared_ptr<const Kernel> prepare(const Region& region,
                                        const Recipe& /*recipe*/) const override {
    return own(build(region, nullptr));
  }
  bool needs_view() const override { return !fuses(); }

 protected:
  graft_kernel* build(const Region& region, const char* source) const {
    RegionView shown(region);
    shown.view.source = source;
    graft_kernel* kernel = nullptr;
    device.check(calls_.prepare(device.handle(), &shown.view, &kernel), "prepare a kernel");
    return kernel;
  }
  std::shared_ptr<const Kernel> own(graft_kernel* kernel) const {
    return std::make_shared<PluginKernel>(device, calls_, kernel);
  }

  const graft_provider calls_;
};

simd::Target target_of(const graft_provider& calls) {
  const graft_target target = calls.target != nullptr ? extended(*calls.target) : graft_target{};
  if (target.vector_bytes < 4 || target.vector_bytes > 256 ||
      !std::has_single_bit(static_cast<unsigned>(target.vector_bytes)))
    throw bad_input(
        "the provider '{}' needs a target whose vector_bytes is a power of two from 4 to 256",
        calls.name);
  return {target.vector_bytes / 4, std::max(target.registers, 4), std::max(target.workers, 1),
          target.cache_bytes, target.prelude != nullptr ? target.prelude : ""};
}

class GeneratedProvider final : public PluginProvider {
 public:
  GeneratedProvider(Device& device, const graft_provider& calls, KernelCache& cache)
      : PluginProvider(device, calls), target_(target_of(calls)), cache_(cache) {
    salt_ = digest(sformat("{} {} {} {}", device.identity(), name,
                           calls.identity != nullptr ? calls.identity : "",
                           simd::with_prelude("", target_)));
  }

  std::variant<Terms, Refusal> supports(const Node& node) const override {
    if (std::string reason = simd::refusal(node); !reason.empty())
      return Refusal{std::move(reason)};
    const auto answer = PluginProvider::supports(node);
    return std::holds_alternative<Refusal>(answer) ? answer : simd::terms(node, target_);
  }

  Recipe recipe(const Region& region) const override { return simd::generate(region, target_); }

  std::shared_ptr<const Kernel> prepare(const Region& region, const Recipe& recipe) const override {
    const std::string key = digest(salt_ + recipe.source);
    {
      const std::lock_guard lock(mutex_);
      if (auto kernel = alive_[key].lock()) return kernel;
    }
    auto kernel = load(key);
    if (!kernel) kernel = compile(region, recipe.source, key);
    const std::lock_guard lock(mutex_);
    std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
    alive_[key] = kernel;
    return kernel;
  }

 private:
  std::shared_ptr<const Kernel> load(const std::string& key) const {
    const std::optional<std::string> bytes =
        calls_.load != nullptr ? cache_.find(key) : std::nullopt;
    graft_kernel* kernel = nullptr;
    if (!bytes || calls_.load(device.handle(), bytes->data(), bytes->size(), &kernel) != GRAFT_OK)
      return nullptr;
    ++cache_.loaded;
    return own(kernel);
  }

  std::shared_ptr<const Kernel> compile(const Region& region, const std::string& source,
                                        const std::string& key) const {
    graft_kernel* handle = build(region, simd::with_prelude(source, target_).c_str());
    auto kernel = own(handle);
    ++cache_.compiled;
    const void* bytes = nullptr;
    size_t count = 0;
    if (calls_.save != nullptr && calls_.save(device.handle(), handle, &bytes, &count) == GRAFT_OK)
      cache_.keep(key, {static_cast<const char*>(bytes), count});
    return kernel;
  }

  simd::Target target_;
  KernelCache& cache_;
  std::string salt_;
  mutable ForkSafeMutex mutex_;
  mutable std::map<std::string, std::weak_ptr<const Kernel>> alive_;
};

}  // namespace

std::unique_ptr<Provider> plugin_provider(Device& device, const graft_provider& calls,
                                          KernelCache& cache) {
  if (calls.name == nullptr || calls.prepare == nullptr || calls.launch == nullptr ||
      static_cast<unsigned>(calls.kind) > GRAFT_GRAPH)
    throw bad_input("each provider needs a name, a kind, `prepare` and `launch`");
  if (calls.kind == GRAFT_GENERATED)
    return std::make_unique<GeneratedProvider>(device, calls, cache);
  return std::make_unique<PluginProvider>(device, calls);
}

}  // namespace graft
