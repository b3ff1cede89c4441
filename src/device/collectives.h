// The two providers of collectives. Neither has kernels: the executor hands their steps on.
#pragma once

#include "cluster/exchange.h"
#include "device/provider.h"

namespace graft {

/// By the job's own network.
class StagedCollectives : public Provider {
 public:
  explicit StagedCollectives(Device& device, std::string name = "network")
      : Provider(device, std::move(name), GRAFT_LIBRARY) {}

  Answer supports(const Region& /*region*/) const override {
    return Offer{{{{Layout()}}, {Layout()}}};
  }
  std::shared_ptr<const Kernel> prepare(const Region&, const Recipe&, KernelCache&) const override {
    return nullptr;
  }
  Lane lane() const override { return Lane::network; }
};

/// A device's place in a group. The driver must outlive it.
class Membership {
 public:
  using Name = std::array<char, GRAFT_GROUP_NAME_BYTES>;

  static Name new_name(const Driver& driver);
  /// It may wait for the others.
  Membership(const Driver& driver, const Name& name, const Ints& ranks, int64_t self,
             const std::string& rank_table);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  void start(graft_stream* stream, const Exchange& exchange, graft_buffer from,
             graft_buffer to) const;

 private:
  const Driver& driver_;
  graft_group* handle_ = nullptr;
};

/// By the plugin.
class OwnCollectives final : public StagedCollectives {
 public:
  explicit OwnCollectives(Device& device) : StagedCollectives(device, "collectives") {}

  Answer supports(const Region& region) const override;
  Lane lane() const override;

  std::optional<Refusal> refusal(const Exchange& exchange) const;
  /// Waits until the other ranks are about to start the same. A process may have several devices
  /// open, and each set of them joins a group when it first exchanges anything.
  const Membership& membership(const Exchange& exchange);

 private:
  static inline std::atomic<int64_t> made_ = 0;
  const int64_t serial_ = ++made_;
  ForkSafeMutex mutex_;
  /// By the ranks, and the serials of their devices.
  std::map<std::pair<Ints, Ints>, std::unique_ptr<Membership>> groups_;
};

}  // namespace graft
