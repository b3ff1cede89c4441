#include "device/device.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "device/plugin_provider.h"
#include "device/reference.h"
#include "device/region_view.h"

namespace graft {

Device::Device(Plugin plugin, int index, const Settings& settings)
    : driver_(std::make_shared<Driver>(std::move(plugin), index, settings)),
      identity_(sformat("{} {} {}{}", driver_->plugin.name,
                        option_values(driver_->plugin, settings), settings.overflow,
                        settings.debugging.wants_symbols() ? " symbols" : "")) {
  for (const Space kind : {Space::host, Space::pinned, Space::device})
    memories_[static_cast<size_t>(kind)] = std::make_unique<Allocator>(
        [this, kind](int64_t bytes) { return allocate(kind, bytes); }, [this] { settle(0); },
        kind == space() ? settings.memory_limit : std::nullopt);

  if (const graft_description* given = driver_->call(calls().describe))
    description_ = extended(*given);
  try {
    if (description_.size < offsetof(graft_description, speeds))
      throw bad_input("`describe` gives null, or a struct whose `size` is not set");
    for (const auto* provider : std::span(description_.providers, description_.provider_count))
      if (auto known = plugin_provider(*this, extended(*provider)))
        providers_.push_back(std::move(known));
    for (const auto* named : std::span(description_.layouts, description_.layout_count)) {
      if (named->name == nullptr) throw bad_input("a layout that it declares has no name");
      layout_names_.emplace_back(layout_from(named->layout, static_cast<int>(named->rank)),
                                 named->name);
    }
  } catch (const Error& error) {
    throw error.at(sformat("the plugin '{}'", driver_->plugin.path));
  }
  if (driver_->plugin.path.empty()) providers_.push_back(reference_provider(*this));
  if (calls().collective != nullptr) own_collectives_ = std::make_unique<OwnCollectives>(*this);
}

Device::~Device() { settle(0); }

std::string Device::spell(const Layout& layout) const {
  for (const auto& [known, name] : layout_names_)
    if (known == layout) return "{" + name + "}";
  return layout.str();
}

Space Device::staging() const {
  return driver_->has_streams() && calls().allocate_pinned != nullptr ? Space::pinned : Space::host;
}

Allocator::Memory Device::own(graft_memory* memory) const {
  return {memory, [this](graft_memory* done) { driver_->release(calls().free, done); }};
}

Allocator::Memory Device::allocate(Space space, int64_t bytes) const {
  if (space == Space::host)
    return std::const_pointer_cast<void>(Tensor(DType::u8, {bytes}).owner());
  if (space == Space::device) {
    graft_memory* memory = nullptr;
    driver_->check(driver_->call(calls().allocate, bytes, &memory),
                   sformat("allocate {} bytes", bytes));
    return own(memory);
  }
  void* memory = nullptr;
  driver_->check(driver_->call(calls().allocate_pinned, bytes, &memory),
                 sformat("pin {} bytes of host memory", bytes));
  return {memory, [this](void* done) { driver_->release(calls().free_pinned, done); }};
}

graft_buffer Device::address(void* memory, uint64_t offset) const {
  if (calls().wrap == nullptr) return {static_cast<graft_memory*>(memory), offset};
  return {driver_->call(calls().wrap, static_cast<char*>(memory) + offset), 0};
}

void Device::upload(graft_stream* stream, graft_buffer to, const void* from, uint64_t bytes) const {
  if (bytes > 0) driver_->check(driver_->call(calls().upload, stream, to, from, bytes), "upload");
}

void Device::download(graft_stream* stream, void* to, graft_buffer from, uint64_t bytes) const {
  if (bytes > 0)
    driver_->check(driver_->call(calls().download, stream, to, from, bytes), "download");
}

Streams Device::lease_streams() {
  const std::lock_guard lock(mutex_);
  if (idle_streams_.empty()) return {};
  Streams streams = std::move(idle_streams_.back());
  idle_streams_.pop_back();
  return streams;
}

void Device::return_streams(Streams streams) {
  const std::lock_guard lock(mutex_);
  idle_streams_.push_back(std::move(streams));
}

void Device::keep(Flight flight, size_t allowed) {
  {
    const std::lock_guard lock(mutex_);
    flights_.push_back(std::make_shared<const Flight>(std::move(flight)));
  }
  settle(allowed);
}

// A flight stays listed until it has ended, so that every thread which settles waits for it.
void Device::settle(size_t allowed) {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<const Flight>> flights = flights_;
  lock.unlock();
  for (size_t i = 0; i < flights.size(); ++i) {
    const std::vector<Fence>& ends = flights[i]->ends;
    if (flights.size() - i <= allowed && !std::ranges::all_of(ends, &Fence::has_passed)) continue;
    for (const Fence& end : ends) {
      try {
        end.wait();
      } catch (const Error&) {
        // The driver remembers, and tells whoever uses the device next.
      }
    }
    if (driver_->is_abandoned()) std::ignore = new std::shared_ptr(flights[i]);  // It never ends.
    const std::lock_guard again(mutex_);
    std::erase(flights_, flights[i]);
  }
}

std::shared_ptr<Device> open_device(const std::string& wanted, const Settings& settings) {
  const auto [name, index] = split_device(wanted);
  Plugin plugin = load_plugin(name, settings);
  if (settings.target || (plugin.calls.wrap != nullptr && settings.share.empty()))
    return std::make_shared<Device>(std::move(plugin), index, settings);

  static ForkSafeMutex mutex;
  static std::map<std::string, std::weak_ptr<Device>> shared;
  const std::string key =
      sformat("{} {} {} {} {} {} {} {} {} {}", plugin.path, index, settings.overflow,
              option_values(plugin, settings), settings.threads, settings.memory_limit.value_or(0),
              settings.timeout.value_or(0), settings.streams, settings.debugging.wants_symbols(),
              settings.share);
  const std::lock_guard lock(mutex);
  std::erase_if(shared, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Device> device = shared[key].lock();
  if (!device || !device->driver()->is_usable())
    shared[key] = device = std::make_shared<Device>(std::move(plugin), index, settings);
  return device;
}

}  // namespace graft
