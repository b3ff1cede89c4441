// Streams, events and pinned memory. Each case passes a number through the device, behind a
// backlog, so that whatever runs out of turn finds the number of the round before.
#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "device/deadline.h"
#include "device/guarded.h"
#include "inspect/conform/backlog.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/leaks.h"
#include "inspect/conform/numbers.h"
#include "inspect/conform/worker.h"

namespace graft::conform {
namespace {

/// One is nearly always enough. The rest are for a machine so busy that a thread misses its turn.
constexpr int rounds = 6;

/// A number on its way from the host to the device and back.
class Message {
 public:
  explicit Message(Device& device)
      : device_(device),
        there_(take(Space::device)),
        out_(take(device.staging())),
        back_(take(device.staging())) {
    sent() = received() = 0;
    device.upload(nullptr, address(), &sent(), sizeof(int64_t));
  }

  void send(const Stream& stream) const {
    ++sent();
    device_.upload(stream.handle(), address(), &sent(), sizeof(int64_t));
  }
  void receive(const Stream& stream) const {
    device_.download(stream.handle(), &received(), address(), sizeof(int64_t));
  }
  bool has_arrived() const { return received() == sent(); }

 private:
  Buffer take(Space space) const {
    return device_.memory(space).take(sizeof(int64_t), Allocator::Use::weight);
  }
  graft_buffer address() const { return device_.address(there_.memory, 0); }
  int64_t& sent() const { return *static_cast<int64_t*>(out_.memory); }
  int64_t& received() const { return *static_cast<int64_t*>(back_.memory); }

  Device& device_;
  const Buffer there_, out_, back_;
};

/// Has `deliver` fetch a message that is stuck on `busy`, and say whether it had arrived in time.
/// The streams take turns, as a device may favour one.
void race(Device& device, std::string_view fault,
          bool (*deliver)(Driver&, const Message&, const Stream& busy, const Stream& idle)) {
  Driver& driver = *device.driver();
  const Backlog backlog(device);
  const Message message(device);
  const std::array<Stream, 2> streams = {Stream(driver), Stream(driver)};
  for (int round = 0; round < rounds; ++round) {
    announce("waiting for copies on streams");
    const Stream& busy = streams[round % 2];
    backlog.queue_on(busy);
    message.send(busy);
    const bool in_time = deliver(driver, message, busy, streams[1 - round % 2]);
    for (const Stream& stream : streams) stream.record().wait();
    if (!in_time) throw failure("{}", fault);
  }
}

/// An event without the engine's care: `Fence::wait` asks `has_passed` first.
std::shared_ptr<graft_event> bare_event(Driver& driver, const Stream& stream) {
  graft_event* event = nullptr;
  driver.check(driver.call(driver.plugin.calls.record, stream.handle(), &event), "record an event");
  return {event,
          [&](graft_event* done) { driver.release(driver.plugin.calls.release_event, done); }};
}

void in_order(Device& device) {
  race(device, "a download overtook an upload that came before it on the same stream",
       [](Driver&, const Message& message, const Stream& busy, const Stream&) {
         message.receive(busy);
         busy.record().wait();
         return message.has_arrived();
       });
}

void host_waits(Device& device) {
  race(device, "`wait` with a null stream returned before the work ahead of the event had ended",
       [](Driver& driver, const Message& message, const Stream& busy, const Stream&) {
         message.receive(busy);
         driver.check(
             driver.call(driver.plugin.calls.wait, nullptr, bare_event(driver, busy).get()),
             "wait for an event");
         return message.has_arrived();
       });
}

void host_polls(Device& device) {
  race(device, "`has_passed` said yes before the work ahead of the event had ended",
       [](Driver& driver, const Message& message, const Stream& busy, const Stream&) {
         message.receive(busy);
         const Fence fence = busy.record();
         if (!poll_until(Deadline(*driver.timeout), [&] { return fence.has_passed(); }))
           throw failure("`has_passed` still says no after {} s", *driver.timeout);
         return message.has_arrived();
       });
}

void stream_waits(Device& device) {
  race(device,
       "a stream ignored the event that `wait` gave it: its download ran before the upload that "
       "the event follows",
       [](Driver&, const Message& message, const Stream& busy, const Stream& idle) {
         const Fence uploaded = busy.record();
         idle.wait(uploaded);
         message.receive(idle);
         idle.record().wait();
         return message.has_arrived();
       });
}

void released_event(Device& device) {
  race(device, "a stream ignored an event that was released while the stream waited for it",
       [](Driver&, const Message& message, const Stream& busy, const Stream& idle) {
         idle.wait(busy.record());
         message.receive(idle);
         idle.record().wait();
         return message.has_arrived();
       });
}

void chained_events(Device& device) {
  race(device, "an event passed although its stream was still waiting for another event",
       [](Driver& driver, const Message& message, const Stream& busy, const Stream& idle) {
         const Stream relay(driver);
         const Fence uploaded = busy.record();
         relay.wait(uploaded);
         const Fence relayed = relay.record();
         idle.wait(relayed);
         message.receive(idle);
         idle.record().wait();
         const bool in_time = message.has_arrived();
         relayed.wait();
         return in_time;
       });
}

void round_trip(Device& device, const Message& message) {
  const Stream up(*device.driver()), down(*device.driver());
  message.send(up);
  const Fence uploaded = up.record();
  down.wait(uploaded);
  message.receive(down);
  down.record().wait();
  uploaded.wait();
}

void threads(Device& device) {
  announce("using streams and events on many threads at once");
  parallel_for(8, 8, [&](size_t) {
    const Message message(device);
    for (int i = 0; i < 20; ++i) {
      round_trip(device, message);
      if (!message.has_arrived())
        throw failure("with streams on many threads, a download did not wait for its event");
    }
  });
}

void leak(Device& device) {
  const Message message(device);
  check_for_leak(device, "use of two streams and two events", 4,
                 [&] { round_trip(device, message); });
}

Verdict pinned(Bench& bench) {
  Device& device = *bench.device;
  if (device.staging() != Space::pinned) return unsupported("it has no pinned memory");
  auto pin = [&](int64_t bytes) {
    Buffer buffer = device.memory(Space::pinned).take(bytes, Allocator::Use::weight);
    if (reinterpret_cast<uintptr_t>(buffer.memory) % alignment != 0)
      throw failure("`allocate_pinned` gave {}, which is not aligned to {}", buffer.memory,
                    alignment);
    return buffer;
  };
  const Stream stream(*device.driver());
  for (const int64_t bytes : {1, 65, 4097, (1 << 20) + 3}) {
    announce(sformat("copying {} bytes of pinned memory", bytes));
    // The engine copies from and to the middle of its blocks.
    const Buffer from = pin(bytes + alignment), to = pin(bytes + alignment);
    const Buffer there = device.memory(Space::device).take(bytes, Allocator::Use::weight);
    const std::span sent(from.host() + alignment, bytes), received(to.host() + alignment, bytes);
    fill_with_noise(sent, bytes);
    std::ranges::fill(received, ~sent[0]);
    device.upload(stream.handle(), device.address(there.memory, 0), sent.data(), bytes);
    device.download(stream.handle(), received.data(), device.address(there.memory, 0), bytes);
    stream.record().wait();
    if (!std::ranges::equal(sent, received))
      throw failure("{} bytes of pinned memory came back from the device changed", bytes);
  }
  check_for_leak(device, "`allocate_pinned` and `free_pinned`", 4, [&] { pin(1 << 16); });
  return {};
}

}  // namespace

Cases stream_cases() {
  const std::pair<std::string, void (*)(Device&)> table[] = {{"in-order", in_order},
                                                             {"host-waits", host_waits},
                                                             {"host-polls", host_polls},
                                                             {"stream-waits", stream_waits},
                                                             {"released-event", released_event},
                                                             {"chained-events", chained_events},
                                                             {"threads", threads},
                                                             {"leak", leak}};
  Cases cases;
  for (const auto& [name, check] : table)
    cases.push_back({"streams/" + name, [check = check](Bench& bench) {
                       if (!bench.device->driver()->has_streams())
                         return unsupported("it has no streams");
                       check(*bench.device);
                       return Verdict();
                     }});
  cases.push_back({"streams/pinned-memory", pinned});
  return cases;
}

}  // namespace graft::conform
