#include "cluster/job.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "cluster/transport.h"

namespace graft {
namespace {

using Kind = Exchange::Kind;
using Time = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// As in PyTorch. A rank may well spend many minutes on a checkpoint or a validation.
constexpr double usual_timeout = 1800;
constexpr std::chrono::milliseconds glance = 50ms;

thread_local const Patience* own_patience = nullptr;
std::atomic<Job*> the_job = nullptr;
bool has_failed_to_join = false;

Ints common(const Ints& some, const Ints& others) {
  Ints both;
  std::ranges::copy_if(some, std::back_inserter(both),
                       [&](int64_t rank) { return std::ranges::count(others, rank) > 0; });
  return both;
}

std::string culprits(const Rendezvous::News& news, const Ints& ranks) {
  const auto tell = [](const Ints& some, const char* one, const char* many) {
    return sformat(": {} {}", name_ranks(some), some.size() == 1 ? one : many);
  };
  if (!news.silent.empty()) return tell(news.silent, "does not answer", "do not answer");
  // A rank of this group may itself be waiting for one outside it.
  const Ints away = common(news.away, ranks).empty() ? news.away : common(news.away, ranks);
  return away.empty() ? "" : tell(away, "has not come to it", "have not come to it");
}

/// Counts this thread for as long as it lives.
std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> counted(std::atomic<int>& count) {
  ++count;
  return {&count, [](std::atomic<int>* same) { --*same; }};
}

}  // namespace

Patience::Patience(std::optional<double> timeout, std::function<void()> poll)
    : timeout(timeout.value_or(usual_timeout)),
      poll(std::move(poll)),
      outer_(std::exchange(own_patience, this)) {}

Patience::~Patience() { own_patience = outer_; }

const Patience& Patience::current() {
  GRAFT_ASSERT(own_patience != nullptr);
  return *own_patience;
}

Job::Job(Seat seat) : seat_(std::move(seat)), process_(getpid()) {
  if (seat_.size == 1) return;
  Transport::check_present();
  has_failed_to_join = true;
  rendezvous_ = &Rendezvous::open(seat_, Patience::current().timeout, Patience::current().poll);
  has_failed_to_join = false;
  rank_ = rendezvous_->rank();
  transport_ = std::make_shared<Transport>(*rendezvous_);
  std::thread([this] { serve(); }).detach();
  std::atexit([] {
    if (const Job* job = the_job; job->process_ == getpid()) job->rendezvous_->leave();
  });
}

Job& Job::join(const Settings& settings) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (has_failed_to_join)
    throw failure("this process has failed to join its job, and cannot try again")
        .remedy("start all the ranks anew");
  // A process that was alone may be given a launcher's variables later.
  if (the_job == nullptr || the_job.load()->size() == 1) {
    Seat seat = find_seat(settings.rendezvous);
    const Job* old = the_job;
    if (old == nullptr || seat.size > 1 || seat.role != old->seat_.role ||
        seat.device != old->seat_.device)
      the_job = new Job(std::move(seat));
  }
  return *the_job;
}

Job& Job::alone() {
  static Job* const job = new Job(Seat());
  return *job;
}

std::string debug_folder(const Settings& settings) {
  const Job* job = Job::joined();
  const int64_t rank =
      job != nullptr ? job->rank() : find_seat(settings.rendezvous).rank.value_or(0);
  return (std::filesystem::absolute(settings.debugging.folder) / sformat("rank{}", rank))
      .lexically_normal();
}

Job* Job::joined() { return the_job; }

Job& Job::current() {
  GRAFT_ASSERT(the_job != nullptr);
  return *the_job;
}

Ints Job::everyone() const {
  Ints ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

void Job::serve() {
  std::unique_lock lock(mutex_);
  while (breakdown_.empty()) {
    has_work_.wait(lock, [&] { return !queue_.empty(); });
    std::function<void()> work = std::move(queue_.front());
    std::string trouble;
    lock.unlock();
    try {
      std::exchange(work, {})();
    } catch (const Error& error) {
      trouble = rendezvous_->fail(error.what());
    } catch (const std::exception& error) {
      // A broken connection is only a symptom, and the hub is about to tell of what.
      for (int i = 0; i < 20 && rendezvous_->news().failure.empty(); ++i)
        std::this_thread::sleep_for(glance);
      const Ints left = rendezvous_->news().left;
      trouble = rendezvous_->fail(
          left.empty() ? sformat("rank {} has lost a connection: {}", rank_, error.what())
                       : sformat("{} has left the job", name_ranks(left)));
    }
    lock.lock();
    breakdown_ = trouble;
    if (breakdown_.empty()) {
      queue_.pop_front();
      ++done_;
    }
    has_ended_.notify_all();
  }
}

uint64_t Job::post(std::function<void()> work) {
  if (getpid() != process_)
    throw failure("this process was forked from rank {}, and is not in the job", rank_);
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  has_work_.notify_one();
  return done_ + queue_.size();
}

bool Job::has_done(uint64_t count) const {
  const std::lock_guard lock(mutex_);
  return done_ >= count;
}

void Job::watch(const std::function<std::optional<std::pair<Errand, uint64_t>>()>& look) {
  const auto waiting = counted(rendezvous_->waiting);
  const Patience& patience = Patience::current();
  std::optional<std::pair<Errand, uint64_t>> last;
  for (Time::time_point since; const auto now = look();) {
    const Errand& errand = now->first;
    const Rendezvous::News news = rendezvous_->news();
    if (std::exchange(last, now) != now || news.is_excused) since = Time::now();
    const Ints left = errand.has_all ? Ints() : common(news.left, errand.ranks);
    std::string reason = news.failure;
    if (reason.empty() && !left.empty() && Time::now() - since > 1s)
      reason = rendezvous_->fail(
          sformat("{} has left the job without making this call", name_ranks(left)));
    if (reason.empty() && Time::now() - since > std::chrono::duration<double>(patience.timeout))
      reason = rendezvous_->fail(sformat("rank {} has waited for the timeout of {} s{}", rank_,
                                         patience.timeout, culprits(news, errand.ranks)));
    if (!reason.empty())
      throw failure("{}", reason)
          .at(sformat("the collective {}, among {}", errand.title, name_ranks(errand.ranks)));
    try {
      if (patience.poll) patience.poll();
    } catch (...) {
      abandon("it was interrupted");
      throw;
    }
  }
}

void Job::wait(uint64_t count) {
  if (has_done(count)) return;
  watch([&]() -> std::optional<std::pair<Errand, uint64_t>> {
    std::unique_lock lock(mutex_);
    has_ended_.wait_for(lock, glance, [&] { return done_ >= count || !breakdown_.empty(); });
    return done_ >= count ? std::nullopt : std::optional(std::pair(errand_, done_));
  });
}

void Job::await(const std::function<bool()>& is_done, const std::string& title, const Ints& ranks) {
  watch([&]() -> std::optional<std::pair<Errand, uint64_t>> {
    for (const Time::time_point start = Time::now(); !is_done();) {
      if (Time::now() - start > glance) return std::pair(Errand{title, ranks}, 0);
      std::this_thread::sleep_for(std::clamp<Time::duration>((Time::now() - start) / 8, 10us, 1ms));
    }
    return std::nullopt;
  });
}

Ints Job::meet(const Ints& ranks, const std::string& title, int64_t number) {
  struct Card {
    int64_t number;
    std::array<char, 88> title;
  };
  std::unique_lock lock(mutex_);
  errand_ = {title, ranks};
  lock.unlock();
  Card own{number};
  title.copy(own.title.data(), own.title.size() - 1);
  std::vector<Card> cards(ranks.size());
  transport_->carry_out({.kind = Kind::all_gather,
                         .ranks = ranks,
                         .self = std::ranges::find(ranks, rank_) - ranks.begin(),
                         .count = sizeof own},
                        &own, cards.data());
  Ints numbers;
  for (const Card& card : cards) {
    if (card.title != cards[0].title)
      throw failure("rank {} is at {}, but rank {} is at {}", ranks[0], cards[0].title.data(),
                    ranks[numbers.size()], card.title.data())
          .remedy("the same calls, in the same order, on every rank");
    numbers.push_back(card.number);
  }
  lock.lock();
  errand_.has_all = true;
  return numbers;
}

void Job::carry_out(const Exchange& exchange, const void* from, void* to) {
  meet(exchange.ranks, exchange.title(), 0);
  if (exchange.count > 0) transport_->carry_out(exchange, from, to);
}

void Job::exchange(const Exchange& exchange, const Tensor& from, const Tensor& to) {
  wait(post([=, this] { carry_out(exchange, from.data(), to.data()); }));
}

Ints Job::announce(const Exchange& exchange, int64_t number) {
  const auto numbers = std::make_shared<Ints>();
  wait(post([=, this] { *numbers = meet(exchange.ranks, exchange.title(), number); }));
  return std::move(*numbers);
}

std::vector<std::string> Job::roll_call(const std::string& title, const std::string& own) {
  const auto answers = std::make_shared<std::vector<std::string>>();
  wait(post([=, this] {
    const Ints lengths = meet(everyone(), title, std::ssize(own));
    const int64_t longest = std::max<int64_t>(std::ranges::max(lengths), 1);
    std::string padded = own, all(longest * size(), '\0');
    padded.resize(longest);
    transport_->carry_out(
        {.kind = Kind::all_gather, .ranks = everyone(), .self = rank_, .count = longest},
        padded.data(), all.data());
    for (const int64_t length : lengths)
      answers->push_back(all.substr(answers->size() * longest, length));
  }));
  return std::move(*answers);
}

std::vector<std::string> Job::together(const std::string& purpose,
                                       const std::function<std::string()>& work) {
  if (size() == 1) return {work()};
  // The first letter of an answer. Bad input on one rank may be why the others have failed.
  enum Outcome : char { refused = 'a', failed, done };
  std::string own;
  std::exception_ptr trouble;
  try {
    own = static_cast<char>(done) + work();
  } catch (const std::exception& any) {
    const auto* error = dynamic_cast<const Error*>(&any);
    own = static_cast<char>(error != nullptr && error->kind() == Error::Kind::bad_input ? refused
                                                                                        : failed);
    own += any.what();
    trouble = std::current_exception();
  }
  std::vector<std::string> answers = roll_call("all_gather for " + purpose, own);
  const auto worst =
      std::ranges::min_element(answers, {}, [](const std::string& each) { return each[0]; });
  if (trouble && own[0] == worst->front()) std::rethrow_exception(trouble);
  if (worst->front() != done)
    throw Error(worst->front() == refused ? Error::Kind::bad_input : Error::Kind::failure,
                sformat("on rank {}, {}", worst - answers.begin(), worst->substr(1)));
  for (std::string& answer : answers) answer.erase(0, 1);
  return answers;
}

void Job::abandon(const std::string& reason) {
  if (rendezvous_ != nullptr) rendezvous_->fail(sformat("rank {} has failed: {}", rank_, reason));
}

Job::Excuse::Excuse() : line_(the_job != nullptr ? current().rendezvous_ : nullptr) {
  if (line_ != nullptr) ++line_->excused;
}

Job::Excuse::~Excuse() {
  if (line_ != nullptr) --line_->excused;
}

}  // namespace graft
