#include "cluster/hub.h"

#include <poll.h>

#include <chrono>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "base/error.h"
#include "cluster/exchange.h"
#include "cluster/socket.h"

namespace graft {
namespace {

using Time = std::chrono::steady_clock;

/// A live rank beats five times in it.
constexpr std::chrono::seconds longest_silence(1);
constexpr std::chrono::milliseconds news_age(100);

class Hub {
 public:
  Hub(const Seat& seat, Socket door) : seat_(seat), door_(std::move(door)) {}

  [[noreturn]] void serve() {
    for (;;) {
      std::vector<pollfd> watched = {{door_.descriptor(), POLLIN, 0}};
      for (const Guest& guest : guests_) watched.push_back({guest.socket.descriptor(), POLLIN, 0});
      poll(watched.data(), watched.size(), -1);
      for (size_t i = 0; Guest & guest : guests_)
        if (watched[++i].revents != 0) listen_to(guest);
      guests_.remove_if([](const Guest& guest) { return !guest.socket.is_open() && !guest.is_in; });
      if (watched[0].revents != 0) guests_.push_back({door_.accept()});
    }
  }

 private:
  struct Guest {
    Socket socket;
    bool is_in = false, has_left = false;
    int64_t rank = -1;
    std::string ticket;
    Doing doing = Doing::waiting;
    Time::time_point heard = Time::now();
    std::set<std::string> wanted;  ///< Keys.
  };

  void listen_to(Guest& guest) {
    try {
      for (const Note& note : guest.socket.receive()) answer(guest, note);
    } catch (const Note::exception&) {
      guest.socket = {};
    }
    if (!guest.socket.is_open() && guest.is_in && !guest.has_left)
      fail(sformat("{} has died", guest.rank < 0 ? "a rank" : name_ranks({guest.rank})));
  }

  void answer(Guest& guest, const Note& note) {
    guest.heard = Time::now();
    if (!guest.is_in) return admit(guest, note.at("hello"));
    if (note.contains("beat")) {
      guest.doing = note["beat"];
      guest.socket.send(news());
    }
    if (note.contains("set")) store_[note["set"]] = note.at("value");
    if (note.contains("get")) guest.wanted.insert(note["get"].get<std::string>());
    if (note.contains("set") || note.contains("get"))
      for (Guest& each : guests_) deliver(each, note.value("set", note.value("get", "")));
    if (note.contains("failure")) fail(note["failure"]);
    if (!note.contains("bye")) return;
    guest.has_left = true;
    told_ = {};
    // This process may end before the others' next beat.
    if (guest.rank == 0 || std::ssize(news()["left"]) == seat_.size) tell_all(news());
  }

  void deliver(Guest& guest, const std::string& key) {
    if (store_.contains(key) && guest.wanted.erase(key) > 0)
      guest.socket.send({{"key", key}, {"value", store_[key]}});
  }

  void admit(Guest& guest, const Note& hello) {
    if (hello.at("run") != seat_.run) return guest.socket.send({{"stranger", true}});
    if (has_begun_)
      return guest.socket.send({{"failure",
                                 "the job has all its ranks. A process that a rank starts inherits "
                                 "its variables, but cannot join"}});
    guest.rank = hello.at("rank");
    guest.ticket = hello.at("ticket");
    if (const int64_t size = hello.at("size"); size != seat_.size)
      fail(sformat("rank 0 was told that there are {} ranks, and another that there are {}",
                   seat_.size, size));
    for (const Guest& other : guests_)
      if (other.is_in && other.rank == guest.rank &&
          (guest.rank >= 0 || other.ticket == guest.ticket))
        fail(guest.rank < 0 ? "two ranks have the same CM_WORKER_IP and device"
                            : sformat("two processes are rank {}", guest.rank));
    guest.is_in = true;
    if (!failure_.empty()) return guest.socket.send({{"failure", failure_}});
    if (std::ranges::count(guests_, true, &Guest::is_in) == seat_.size) welcome();
  }

  void welcome() {
    has_begun_ = true;
    std::map<std::string, Guest*> unnumbered;
    std::string address;
    for (Guest& guest : guests_) {
      if (guest.is_in && guest.rank < 0) unnumbered[guest.ticket] = &guest;
      if (guest.is_in && !is_loopback(guest.socket.address())) address = guest.socket.address();
    }
    const Ints free = absent();
    for (size_t i = 0; const auto& [ticket, guest] : unnumbered) guest->rank = free.at(i++);
    for (const Guest& guest : guests_)
      if (guest.is_in) guest.socket.send({{"welcome", guest.rank}, {"address", address}});
  }

  Ints absent() const {
    std::vector<bool> is_there(seat_.size);
    for (const Guest& guest : guests_)
      if (guest.is_in && guest.rank >= 0 && guest.rank < seat_.size) is_there[guest.rank] = true;
    Ints ranks;
    for (int64_t rank = 0; rank < seat_.size; ++rank)
      if (!is_there[rank]) ranks.push_back(rank);
    return ranks;
  }

  const Note& news() {
    const Time::time_point now = Time::now();
    if (now - told_ < news_age) return news_;
    Ints left, silent, away;
    bool is_excused = false;
    for (const Guest& guest : guests_) {
      if (!guest.is_in) continue;
      const bool is_silent = now - guest.heard > longest_silence;
      if (guest.has_left || is_silent || guest.doing == Doing::own_work)
        (guest.has_left ? left : is_silent ? silent : away).push_back(guest.rank);
      is_excused |= guest.doing == Doing::excused_work && !is_silent && !guest.has_left;
    }
    for (Ints* ranks : {&left, &silent, &away}) std::ranges::sort(*ranks);
    told_ = now;
    return news_ = {{"absent", absent()},
                    {"left", left},
                    {"silent", silent},
                    {"away", away},
                    {"is_excused", is_excused}};
  }

  void fail(const std::string& reason) {
    if (!failure_.empty()) return;
    failure_ = reason;
    tell_all({{"failure", reason}});
  }

  /// Rank 0 hears it last, since this process may end as soon as it has.
  void tell_all(const Note& note) const {
    for (const bool is_own : {false, true})
      for (const Guest& guest : guests_)
        if (guest.is_in && (guest.rank == 0) == is_own) guest.socket.send(note);
  }

  const Seat seat_;
  const Socket door_;
  std::list<Guest> guests_;
  std::map<std::string, Note> store_;
  bool has_begun_ = false;
  std::string failure_;
  Note news_;
  Time::time_point told_;
};

}  // namespace

void start_hub(const Seat& seat) {
  // A machine may know its own name only as a loopback address, where no other could reach it.
  const bool is_open_to_all = seat.local_size && !is_loopback(seat.host);
  std::thread([seat, door = Socket::listen(is_open_to_all ? "" : seat.host, seat.port)]() mutable {
    Hub(seat, std::move(door)).serve();
  }).detach();
}

}  // namespace graft
