#include "cluster/rendezvous.h"

#include <poll.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "cluster/exchange.h"
#include "cluster/socket.h"

namespace graft {
namespace {

using Time = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::chrono::milliseconds beat = 200ms;

}  // namespace

Rendezvous::Rendezvous(Seat seat) : seat_(std::move(seat)), socket_(std::make_unique<Socket>()) {}

Rendezvous& Rendezvous::open(const Seat& seat, double timeout, const std::function<void()>& poll) {
  if (seat.rank == 0) start_hub(seat);
  const Time::time_point start = Time::now();
  const auto is_late = [&] {
    if (poll) poll();
    return Time::now() - start > std::chrono::duration<double>(timeout);
  };
  Rendezvous& line = *new Rendezvous(seat);
  std::thread([&line] { line.listen(); }).detach();
  line.dial(is_late);
  const News news = line.news();
  if (line.rank_ >= 0) return line;
  const std::string reason =
      !news.failure.empty() ? news.failure
      : news.absent.empty() ? sformat("rank 0 did not answer within the timeout of {} s", timeout)
                            : line.fail(sformat("{} did not come within the timeout of {} s",
                                                name_ranks(news.absent), timeout));
  throw failure("{}", reason).at(sformat("the rendezvous at {}:{}", seat.host, seat.port));
}

void Rendezvous::dial(const std::function<bool()>& is_late) {
  std::unique_lock lock(mutex_);
  while (rank_ < 0 && news_.failure.empty()) {
    // Rank 0 may be yet to start, or that of an earlier attempt yet to end.
    const bool is_new = !socket_->is_open();
    lock.unlock();
    if (is_late()) return;
    Socket fresh = is_new ? Socket::connect(seat_.host, seat_.port) : Socket();
    lock.lock();
    if (fresh.is_open()) {
      *socket_ = std::move(fresh);
      socket_->send({{"hello",
                      {{"run", seat_.run},
                       {"size", seat_.size},
                       {"rank", seat_.rank.value_or(-1)},
                       {"ticket", seat_.ticket}}}});
      changed_.notify_all();
    }
    changed_.wait_for(lock, 20ms);
  }
}

void Rendezvous::listen() {
  std::unique_lock lock(mutex_);
  for (Time::time_point beaten; !is_cut_off_;) {
    changed_.wait(lock, [&] { return socket_->is_open(); });
    if (Time::now() - beaten >= beat) {
      beaten = Time::now();
      socket_->send({{"beat", excused > 0   ? Doing::excused_work
                              : waiting > 0 ? Doing::waiting
                                            : Doing::own_work}});
    }
    pollfd watched{socket_->descriptor(), POLLIN, 0};
    lock.unlock();
    poll(&watched, 1, static_cast<int>(beat.count()));
    lock.lock();
    try {
      for (const Note& note : socket_->receive()) {
        heard_ = Time::now();
        if (note.contains("stranger")) *socket_ = {};
        if (note.contains("welcome")) {
          const std::string own = socket_->address(), seen = note.at("address");
          address_ = is_loopback(own) && !seen.empty() ? seen : own;
          rank_ = note["welcome"];
        }
        if (note.contains("key")) {
          const auto bytes = note.at("value").get<std::vector<uint8_t>>();
          values_[note["key"]].assign(bytes.begin(), bytes.end());
        }
        if (note.contains("left"))
          news_ = {note.at("absent"), note["left"],          note.at("silent"),
                   note.at("away"),   note.at("is_excused"), news_.failure};
        if (news_.failure.empty()) news_.failure = note.value("failure", "");
      }
    } catch (const Note::exception&) {
      *socket_ = {};  // Something else has that port.
    }
    is_cut_off_ = !socket_->is_open() && rank_ >= 0;
    if (is_cut_off_ && news_.failure.empty() && std::ranges::count(news_.left, 0) == 0)
      news_.failure = "rank 0 has died";
    changed_.notify_all();
  }
}

void Rendezvous::set(const std::string& key, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  socket_->send({{"set", key}, {"value", std::vector<uint8_t>(bytes.begin(), bytes.end())}});
}

std::string Rendezvous::get(const std::string& key) {
  std::unique_lock lock(mutex_);
  socket_->send({{"get", key}});
  changed_.wait(lock,
                [&] { return values_.contains(key) || !news_.failure.empty() || is_cut_off_; });
  if (values_.contains(key)) return values_.extract(key).mapped();
  throw failure(
      "{}", news_.failure.empty() ? "rank 0 has left, and a new group needs it" : news_.failure);
}

Rendezvous::News Rendezvous::news() const {
  const std::lock_guard lock(mutex_);
  News news = news_;
  if (rank_ > 0 && Time::now() - heard_ > 5 * beat)
    return {.left = news.left, .silent = is_cut_off_ ? Ints() : Ints{0}, .failure = news.failure};
  return news;
}

std::string Rendezvous::fail(const std::string& reason) {
  std::unique_lock lock(mutex_);
  socket_->send({{"failure", reason}});
  if (!changed_.wait_for(lock, 2 * beat, [&] { return !news_.failure.empty(); }))
    news_.failure = reason;
  return news_.failure;
}

void Rendezvous::leave() {
  std::unique_lock lock(mutex_);
  socket_->send({{"bye", true}});
  changed_.wait_for(lock, 10 * beat, [&] {
    return std::ssize(news_.left) == seat_.size || !news_.failure.empty() || is_cut_off_;
  });
}

}  // namespace graft
