#include "cli/ranks.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace graft {
namespace {

using Time = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// For the others to say by themselves what they were waiting for, and then to heed SIGTERM.
constexpr auto time_to_notice = 2s, time_to_end = 5s;
constexpr size_t longest_line = 1 << 16;

volatile std::sig_atomic_t received = 0;

/// One of a rank's two streams.
class Relay {
 public:
  Relay(size_t rank, std::FILE* to) : label_(sformat("[{}] ", rank)), to_(to) {
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      throw failure("cannot make a pipe: {}", system_message());
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
  }

  /// Whether there was anything to read.
  bool pass_on() {
    std::array<char, 1 << 14> piece{};
    const ssize_t count = ends[0] < 0 ? -1 : read(ends[0], piece.data(), piece.size());
    if (count == 0) close(std::exchange(ends[0], -1));
    for (const char c : std::span(piece).first(std::max<ssize_t>(count, 0))) {
      line_ += c;
      if (c == '\n' || line_.size() == longest_line) end_line();
    }
    return count > 0;
  }

  void end_line() {
    if (line_.empty()) return;
    const std::string text = label_ + line_ + (line_.ends_with('\n') ? "" : "\n");
    std::fwrite(text.data(), 1, text.size(), to_);
    std::fflush(to_);
    line_.clear();
  }

  std::array<int, 2> ends{};

 private:
  std::string label_, line_;
  std::FILE* to_;
};

/// In a process group of its own, so that what it starts is stopped with it.
pid_t start(const std::vector<std::string>& command, const Variables& variables, int out, int err) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  std::array<int, 2> report{};
  const pid_t child = pipe2(report.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw failure("cannot start a process: {}", system_message());
  if (child == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_DFL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    execvp(words[0], words.data());
    const int reason = errno;
    _exit(write(report[1], &reason, sizeof reason) > 0 ? 127 : 126);
  }
  for (const int end : {report[1], out, err}) close(end);
  int reason = 0;
  const bool has_failed = read(report[0], &reason, sizeof reason) > 0;
  close(report[0]);
  if (has_failed)
    throw bad_input("cannot run '{}': {}", command[0], system_message(reason))
        .remedy("a program, such as python, before the script");
  return child;
}

Error blame(size_t rank, const siginfo_t& end) {
  if (end.si_code != CLD_EXITED)
    return failure("rank {} was killed by signal {} ({})", rank, end.si_status,
                   strsignal(end.si_status));
  return {end.si_status == 2 ? Error::Kind::bad_input : Error::Kind::failure,
          sformat("rank {} exited with status {}", rank, end.si_status)};
}

class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    if (failure_ || !has_ended()) signal_all(SIGKILL);
    for (const pid_t child : children_) waitpid(child, nullptr, 0);
  }

  void add(const std::vector<std::string>& command, const Variables& variables) {
    const int out = relays_.emplace_back(children_.size(), stdout).ends[1];
    children_.push_back(
        start(command, variables, out, relays_.emplace_back(children_.size(), stderr).ends[1]));
  }

  void watch() {
    while (!has_ended()) {
      std::vector<pollfd> watched;
      for (const Relay& relay : relays_) watched.push_back({relay.ends[0], POLLIN, 0});
      poll(watched.data(), watched.size(), 20);
      for (Relay& relay : relays_) relay.pass_on();
      press();
    }
    for (Relay& relay : relays_) {
      for (int pieces = 0; pieces < 64 && relay.pass_on();)
        ++pieces;  // A grandchild may go on writing.
      relay.end_line();
    }
    if (failure_) throw Error(*failure_);
  }

 private:
  void signal_all(int signal) const {
    for (const pid_t child : children_) kill(-child, signal);
  }

  /// None is reaped before the end, so that no other process can take its number.
  bool has_ended() {
    size_t ended = 0;
    for (size_t rank = 0; rank < children_.size(); ++rank) {
      siginfo_t end{};
      if (waitid(P_PID, children_[rank], &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0)
        continue;
      ++ended;
      if (end.si_status == 0 || failure_) continue;
      failure_ = blame(rank, end);
      schedule(SIGTERM, time_to_notice);
    }
    return ended == children_.size();
  }

  void schedule(int signal, Time::duration delay) {
    next_signal_ = signal;
    deadline_ = Time::now() + delay;
  }

  /// The ranks get a signal that is meant for this process, and may take their time over the first.
  void press() {
    if (const int signal = std::exchange(received, 0))
      signal_all(std::exchange(was_signalled_, true) ? SIGKILL : signal);
    if (next_signal_ == 0 || Time::now() < deadline_) return;
    signal_all(next_signal_);
    schedule(SIGKILL, time_to_end);
  }

  std::vector<pid_t> children_;
  std::deque<Relay> relays_;
  std::optional<Error> failure_;
  int next_signal_ = 0;
  Time::time_point deadline_;
  bool was_signalled_ = false;
};

}  // namespace

void run_ranks(const std::vector<std::string>& command, const std::vector<Variables>& variables) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    if (std::signal(signal, [](int number) { received = number; }) == SIG_IGN)
      std::signal(signal, SIG_IGN);
  Ranks ranks;
  for (const Variables& own : variables) ranks.add(command, own);
  ranks.watch();
}

}  // namespace graft
