// An open device: its memory, its streams and its providers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/kernel_cache.h"
#include "device/loader.h"
#include "device/provider.h"

namespace graft {

/// A place in the memory of the host, or of one device. Copies share the allocation.
struct Buffer {
  std::shared_ptr<const void> owner;
  void* memory = nullptr;  ///< A host address, or a `graft_memory`.
  uint64_t offset = 0;

  std::byte* host() const { return static_cast<std::byte*>(memory) + offset; }
};

/// It must outlive all that it made.
class Device {
 public:
  /// `wanted` is as in the `device` option.
  Device(const std::string& wanted, const Settings& settings, KernelCache& cache);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return name_; }
  const Plugin& plugin() const { return plugin_; }
  const std::string& description() const { return description_; }
  /// The plugin and the values of its options.
  const std::string& identity() const { return identity_; }
  const std::vector<std::unique_ptr<Provider>>& providers() const { return providers_; }

  graft_device* handle() const { return handle_.get(); }
  void check(graft_status status, std::string_view activity) const;

  /// Whose memory it computes in: its own, or null for the host's.
  Device* space() { return plugin_.calls.wrap != nullptr ? nullptr : this; }
  /// A place in that memory, as the plugin names it.
  graft_buffer address(void* memory, uint64_t offset) const;

  /// Null if the device has no streams.
  std::shared_ptr<graft_stream> create_stream() const;
  void upload(graft_stream* stream, graft_buffer to, const void* from, uint64_t bytes) const;
  void download(graft_stream* stream, void* to, graft_buffer from, uint64_t bytes) const;
  void finish(graft_stream* stream) const;

 private:
  Plugin plugin_;
  std::string name_, description_, identity_;
  std::shared_ptr<graft_device> handle_;
  std::vector<std::unique_ptr<Provider>> providers_;
};

/// In the memory of `space`, or of the host if that is null.
Buffer allocate(const Device* space, int64_t bytes);

}  // namespace graft
