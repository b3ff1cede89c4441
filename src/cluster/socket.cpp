#include "cluster/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/system.h"

namespace graft {
namespace {

/// Gloo's addresses for a group of a thousand fit.
constexpr uint32_t most_note_bytes = 1 << 22;
constexpr size_t deepest_note = 8;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

/// Null if the name is not known, as that of a machine that is still starting may not be.
Addresses resolve(const std::string& host, int64_t port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  getaddrinfo(host.empty() ? nullptr : host.c_str(), std::to_string(port).c_str(), &hints, &found);
  return {found, freeaddrinfo};
}

int open_for(const addrinfo& address) {
  const int descriptor = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
  const timeval patience{.tv_sec = 2};  // For connecting too.
  setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return descriptor;
}

/// The host and the port.
std::pair<std::string, std::string> end_of(int descriptor, decltype(&getsockname) ask) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  std::array<char, NI_MAXHOST> host{}, port{};
  if (ask(descriptor, reinterpret_cast<sockaddr*>(&address), &length) == 0)
    getnameinfo(reinterpret_cast<sockaddr*>(&address), length, host.data(), host.size(),
                port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(unread_, other.unread_);
  return *this;
}

Socket::~Socket() {
  if (is_open()) close(descriptor_);
}

Socket Socket::listen(const std::string& host, int64_t port) {
  const Addresses addresses = resolve(host, port);
  std::string reason = "the name is not known";
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    Socket own(open_for(*each));
    if (bind(own.descriptor_, each->ai_addr, each->ai_addrlen) == 0 &&
        ::listen(own.descriptor_, SOMAXCONN) == 0)
      return own;
    const bool is_taken = errno == EADDRINUSE;
    reason = system_message();
    if (is_taken) break;
  }
  throw failure("rank 0 cannot listen at {}:{}: {}", host, port, reason)
      .remedy("set the option rendezvous, as in GRAFT_RENDEZVOUS=HOST:PORT, on every rank");
}

Socket Socket::connect(const std::string& host, int64_t port) {
  const Addresses addresses = resolve(host, port);
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    Socket own(open_for(*each));
    // While nobody listens, TCP may give a socket that very port, and connect it to itself.
    if (::connect(own.descriptor_, each->ai_addr, each->ai_addrlen) == 0 &&
        end_of(own.descriptor_, getsockname) != end_of(own.descriptor_, getpeername))
      return own;
  }
  return {};
}

Socket Socket::accept() const {
  return Socket(accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC));
}

std::string Socket::address() const { return end_of(descriptor_, getsockname).first; }

void Socket::send(const Note& note) const {
  std::string bytes = note.dump(-1, ' ', false, Note::error_handler_t::replace) + "\n";
  for (ssize_t sent = 0; !bytes.empty() && (sent >= 0 || errno == EINTR);) {
    sent = ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    bytes.erase(0, std::max<ssize_t>(sent, 0));
  }
}

std::vector<Note> Socket::receive() {
  std::vector<Note> notes;
  if (pollfd watched{descriptor_, POLLIN, 0}; poll(&watched, 1, 0) <= 0) return notes;
  std::array<char, 1 << 14> piece{};
  const ssize_t count = recv(descriptor_, piece.data(), piece.size(), 0);
  bool is_over = count == 0 || (count < 0 && errno != EINTR);
  unread_.append(piece.data(), std::max<ssize_t>(count, 0));
  for (size_t end = 0; !is_over && (end = unread_.find('\n')) != std::string::npos;) {
    const auto is_shallow = [](size_t depth, auto /*event*/, Note& /*part*/) {
      return depth < deepest_note;
    };
    Note note = Note::parse(unread_.substr(0, end), is_shallow, false);
    unread_.erase(0, end + 1);
    is_over = !note.is_object();
    if (!is_over) notes.push_back(std::move(note));
  }
  if (is_over || unread_.size() > most_note_bytes) *this = Socket();
  return notes;
}

bool is_loopback(const std::string& host) {
  return host.starts_with("127.") || host == "localhost" || host == "::1";
}

}  // namespace graft
