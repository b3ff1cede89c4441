// An open device: its providers, its memory and its streams.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "device/allocator.h"
#include "device/collectives.h"

namespace graft {

/// A device that computes in host memory has only the first.
enum class Space { host, pinned, device };

/// Each is null until it is needed.
using Streams = ByLane<std::unique_ptr<Stream>>;

/// Work that was given to streams, and all that must live until it has ended.
struct Flight {
  std::vector<Fence> ends;
  std::vector<std::shared_ptr<const void>> needs;
};

/// It must outlive all that it made.
class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(Plugin plugin, int index, const Settings& settings);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return driver_->name; }
  const std::shared_ptr<Driver>& driver() const { return driver_; }
  const graft_plugin& calls() const { return driver_->plugin.calls; }
  const graft_description& description() const { return description_; }
  /// The plugin and the values of its options.
  const std::string& identity() const { return identity_; }
  const std::vector<std::unique_ptr<Provider>>& providers() const { return providers_; }
  /// Null unless the plugin has any.
  OwnCollectives* own_collectives() const { return own_collectives_.get(); }
  /// The collectives of tensors in host memory.
  const Provider& network() const { return network_; }

  /// "{NC1HWC0}" if the device has a name for it; otherwise as `Layout::str`.
  std::string spell(const Layout& layout) const;

  /// Where it computes.
  Space space() const { return driver_->has_own_memory() ? Space::device : Space::host; }
  /// Where the host's end of a copy on a stream must be.
  Space staging() const;
  Allocator& memory(Space space) { return *memories_[static_cast<size_t>(space)]; }
  /// Takes over memory that the plugin allocated. It is freed with its last owner.
  Allocator::Memory own(graft_memory* memory) const;
  /// A place in `space()`, as the plugin names it.
  graft_buffer address(void* memory, uint64_t offset) const;

  void upload(graft_stream* stream, graft_buffer to, const void* from, uint64_t bytes) const;
  void download(graft_stream* stream, void* to, graft_buffer from, uint64_t bytes) const;

  Streams lease_streams();
  void return_streams(Streams streams);
  /// Holds on to what the flight needs until it has ended. Then it settles: by default, with
  /// enough left to keep the device busy while the host prepares the next run. Each holds an arena.
  void keep(Flight flight, size_t allowed = 2);
  /// Lets go of the flights that have ended, and waits until at most `allowed` others are left.
  void settle(size_t allowed);

  /// A call into the plugin that is repeated, with more room, if it runs out of memory.
  template <class Call>
  graft_status with_room(Call call) {
    const graft_status status = call();
    if (status != GRAFT_OUT_OF_MEMORY) return status;
    memory(space()).make_room();
    return call();
  }

 private:
  Allocator::Memory allocate(Space space, int64_t bytes) const;

  std::shared_ptr<Driver> driver_;
  graft_description description_{};
  std::string identity_;
  std::vector<std::pair<Layout, std::string>> layout_names_;
  std::vector<std::unique_ptr<Provider>> providers_;
  std::unique_ptr<OwnCollectives> own_collectives_;
  const StagedCollectives network_{*this};
  std::array<std::unique_ptr<Allocator>, 3> memories_;
  ForkSafeMutex mutex_;
  std::vector<Streams> idle_streams_;
  std::vector<std::shared_ptr<const Flight>> flights_;  ///< The oldest first.
};

/// `wanted` is as in the `device` option. Sessions with the same settings share a device that has
/// memory of its own, so that tensors can pass between them there, and with `share` any other.
std::shared_ptr<Device> open_device(const std::string& wanted, const Settings& settings);

}  // namespace graft
