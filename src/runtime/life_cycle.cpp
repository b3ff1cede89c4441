// `initialize` and `finalize`: a stack of devices that are held open.
#include <algorithm>

#include "base/error.h"
#include "device/catalog.h"
#include "device/device.h"
#include "graft/graft.h"

namespace graft {
namespace {

struct Hold {
  std::shared_future<void> opened;
  std::shared_ptr<Device> device;
};

/// Never destroyed: a plugin may have shut down before this would be.
struct Holds {
  ForkSafeMutex mutex;
  std::vector<std::shared_ptr<Hold>> stack;
}& holds = *new Holds;

/// The process waits for them when it exits.
struct Errands {
  void start(std::function<void()> work) {
    const std::lock_guard lock(mutex);
    std::erase_if(running, [](auto& each) {
      return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    running.push_back(std::async(std::launch::async, std::move(work)));
  }

  ForkSafeMutex mutex;
  std::vector<std::future<void>> running;
} errands;

/// Counts it, and gives the work.
std::pair<std::shared_ptr<Hold>, std::packaged_task<void()>> push(const Options& options) {
  const auto hold = std::make_shared<Hold>();
  // The hold's future keeps this task, which therefore must not keep the hold.
  std::packaged_task<void()> open([own = hold.get(), settings = Settings(options)] {
    try {
      own->device = open_device(settings.device, settings);
      check_plugin_options(settings);
    } catch (const std::exception&) {
      const std::lock_guard lock(holds.mutex);
      std::erase_if(holds.stack, [&](const auto& each) { return each.get() == own; });
      throw;
    }
  });
  hold->opened = open.get_future();
  const std::lock_guard lock(holds.mutex);
  holds.stack.push_back(hold);
  return {hold, std::move(open)};
}

std::shared_ptr<Hold> pop() {
  const std::lock_guard lock(holds.mutex);
  if (holds.stack.empty())
    throw bad_input("finalize is called more often than initialize").remedy("call them in pairs");
  std::shared_ptr<Hold> hold = std::move(holds.stack.back());
  holds.stack.pop_back();
  return hold;
}

void close(Hold& hold) {
  hold.opened.wait();
  hold.device.reset();
}

}  // namespace

void initialize(const Options& options) {
  auto [hold, open] = push(options);
  const std::shared_future<void> opened = hold->opened;
  open();
  opened.get();
}

void finalize() { close(*pop()); }

std::shared_future<void> initialize_async(const Options& options) {
  auto [hold, open] = push(options);
  errands.start(
      [kept = hold, task = std::make_shared<decltype(open)>(std::move(open))] { (*task)(); });
  return hold->opened;
}

std::shared_future<void> finalize_async() {
  const auto task = std::make_shared<std::packaged_task<void()>>([hold = pop()] { close(*hold); });
  std::shared_future<void> closed = task->get_future();
  errands.start([task] { (*task)(); });
  return closed;
}

}  // namespace graft
