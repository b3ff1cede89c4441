// The rendezvous's connections: short messages over TCP.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

namespace graft {

using Note = nlohmann::json;

class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept { *this = std::move(other); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  /// `host` may be empty, for every address of this machine.
  static Socket listen(const std::string& host, int64_t port);
  /// Closed if nobody listens there yet.
  static Socket connect(const std::string& host, int64_t port);
  Socket accept() const;

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  /// Of this end, in digits.
  std::string address() const;

  /// A failure shows when the connection is next read.
  void send(const Note& note) const;
  /// What has arrived, without waiting. Closes if the other end has, or talks nonsense.
  std::vector<Note> receive();

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  int descriptor_ = -1;
  std::string unread_;
};

/// By how it is spelt.
bool is_loopback(const std::string& host);

}  // namespace graft
