#include "base/alarm.h"

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

namespace graft {

struct Alarm::Bell {
  using Time = std::chrono::steady_clock;

  std::atomic<bool> has_rung = false;
  const std::thread::id owner = std::this_thread::get_id();
  // Only the owner touches these.
  const std::function<void()>* poll = nullptr;
  Time::time_point polled = Time::now();
  std::exception_ptr cause;
};

namespace {

thread_local std::shared_ptr<Alarm::Bell> own_bell;

}  // namespace

Alarm::Alarm(std::shared_ptr<Bell> bell) : outer_(std::exchange(own_bell, std::move(bell))) {}

Alarm::~Alarm() { own_bell = std::move(outer_); }

void Alarm::during(const std::function<void()>& poll, const std::function<void()>& work) {
  if (!poll) return work();
  const auto bell = std::make_shared<Bell>();
  bell->poll = &poll;
  try {
    const Alarm alarm(bell);
    work();
  } catch (...) {
    if (!bell->cause) throw;
  }
  if (bell->cause) std::rethrow_exception(std::exchange(bell->cause, nullptr));
}

const std::shared_ptr<Alarm::Bell>& Alarm::current() { return own_bell; }

bool Alarm::has_rung() {
  Bell* const bell = own_bell.get();
  if (bell == nullptr) return false;
  if (bell->has_rung || bell->owner != std::this_thread::get_id() ||
      Bell::Time::now() - bell->polled < std::chrono::milliseconds(100))
    return bell->has_rung;
  bell->polled = Bell::Time::now();
  try {
    (*bell->poll)();
  } catch (...) {
    if (!std::current_exception()) throw;  // The thread is being cancelled.
    bell->cause = std::current_exception();
    bell->has_rung = true;
  }
  return bell->has_rung;
}

void Alarm::check() {
  if (has_rung()) throw std::runtime_error("it was interrupted");
}

}  // namespace graft
