#include "streams.h"

#include <deque>
#include <random>
#include <thread>

#include "failure.h"

using graft::simnpu::Clock;

struct graft_event {
  Clock clock;
};

struct graft_stream {
  struct Job {
    graft::simnpu::Turn turn;
    std::function<void()> work;
  };

  size_t number;
  Clock clock;           ///< What its next job will wait for.
  std::deque<Job> jobs;  ///< The first stays here while it runs.
  bool is_claimed = false, is_closing = false;
  std::thread thread;
};

namespace graft::simnpu {

Streams::Streams(const Options& options) : options_(options) {}

Streams::~Streams() {
  require(streams_.empty(), "the device is closed while it has a stream");
  require(events_.empty(), "the device is closed while it has an event");
}

graft_stream& Streams::find(graft_stream* stream) {
  require(streams_.contains(stream), "a stream is not this device's, or was destroyed");
  require(!stream->is_claimed, "two calls that name one stream overlap");
  return *stream;
}

const Clock& Streams::find(graft_event* event) {
  require(events_.contains(event), "an event is not this device's, or was released");
  return event->clock;
}

graft_stream* Streams::create() {
  const std::lock_guard lock(mutex_);
  check_locked();
  auto owner = std::make_unique<graft_stream>(graft_stream{.number = ++streams_made_});
  graft_stream* stream = owner.get();
  stream->thread = std::thread([this, stream] { serve(*stream); });
  streams_.emplace(stream, std::move(owner));
  return stream;
}

void Streams::destroy(graft_stream* stream) {
  std::unique_lock lock(mutex_);
  const size_t number = find(stream).number;
  require(seen_.covers(Tick{number, stream->clock.at(number)}),
          "a stream is destroyed while it may still have work");
  stream->is_closing = true;
  const auto owner = streams_.extract(stream);
  changed_.notify_all();
  lock.unlock();
  stream->thread.join();
}

void Streams::serve(graft_stream& stream) {
  std::mt19937_64 random(options_.seed * 0x9e3779b97f4a7c15 + stream.number);
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] {
      return stream.jobs.empty() ? stream.is_closing : done_.covers(stream.jobs[0].turn.queued);
    });
    if (stream.jobs.empty()) return;
    const graft_stream::Job& job = stream.jobs.front();
    const std::chrono::microseconds pause(random() % 2 == 0 ? 0 : random() % (options_.delay + 1));
    if (pause.count() > 0) changed_.wait_for(lock, pause, [&] { return !failure_.empty(); });
    if (failure_.empty()) {
      lock.unlock();
      attempt(job.work);
      lock.lock();
    }
    done_.merge(job.turn.tick);
    stream.jobs.pop_front();
    changed_.notify_all();
  }
}

void Streams::attempt(const std::function<void()>& work) {
  auto lose = [&](const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (failure_.empty()) failure_ = reason;
  };
  try {
    work();
  } catch (const Failure& failure) {
    lose(failure.message);
  } catch (const std::exception& error) {
    lose(error.what());
  }
}

Turn Streams::take_turn(graft_stream* stream) {
  const std::lock_guard lock(mutex_);
  check_locked();
  if (stream == nullptr) return {nullptr, {0, ++immediate_calls_}, {}, seen_};
  find(stream).is_claimed = true;
  return {stream, {stream->number, stream->clock.at(stream->number) + 1}, stream->clock, seen_};
}

void Streams::submit(const Turn& turn, std::function<void()> work) {
  if (turn.stream == nullptr) {
    attempt(work);
    const std::lock_guard lock(mutex_);
    seen_.merge(turn.tick);
    return check_locked();
  }
  const std::lock_guard lock(mutex_);
  turn.stream->is_claimed = false;
  turn.stream->clock.merge(turn.tick);
  turn.stream->jobs.push_back({turn, std::move(work)});
  changed_.notify_all();
}

graft_event* Streams::record(graft_stream* stream) {
  const std::lock_guard lock(mutex_);
  check_locked();
  auto event = std::make_unique<graft_event>(graft_event{find(stream).clock});
  graft_event* key = event.get();
  return events_.emplace(key, std::move(event)).first->first;
}

void Streams::hold_back(graft_stream* stream, graft_event* event) {
  const std::lock_guard lock(mutex_);
  find(stream).clock.merge(find(event));
}

void Streams::wait(graft_event* event) {
  std::unique_lock lock(mutex_);
  const Clock awaited = find(event);
  changed_.wait(lock, [&] { return done_.covers(awaited); });
  seen_.merge(awaited);
  check_locked();
}

bool Streams::has_passed(graft_event* event) {
  const std::lock_guard lock(mutex_);
  if (!done_.covers(find(event))) return false;
  seen_.merge(event->clock);
  return true;
}

void Streams::release(graft_event* event) {
  const std::lock_guard lock(mutex_);
  find(event);
  events_.erase(event);
}

void Streams::hang() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !failure_.empty(); });
}

void Streams::cancel() {
  std::unique_lock lock(mutex_);
  if (failure_.empty()) failure_ = "its work was cancelled";
  changed_.notify_all();
  changed_.wait(lock, [&] {
    return std::ranges::all_of(streams_, [](const auto& s) { return s.second->jobs.empty(); });
  });
  seen_.merge(done_);
}

void Streams::check_locked() const {
  if (!failure_.empty()) throw Failure{GRAFT_FAILED, failure_};
}

void Streams::check() {
  const std::lock_guard lock(mutex_);
  check_locked();
}

Clock Streams::seen() {
  const std::lock_guard lock(mutex_);
  return seen_;
}

}  // namespace graft::simnpu
