#include "inspect/conform/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace graft::conform {
namespace {

constexpr size_t longest_message = 1 << 15;
constexpr off_t longest_log = 2000;

/// The first byte of a message from the child.
enum Tag : char { activity_tag, answer_tag, failure_tag, bad_input_tag };

int channel_to_parent = -1;

void tell_parent(Tag tag, std::string_view text) {
  const std::string message = std::string(1, tag).append(text.substr(0, longest_message - 1));
  send(channel_to_parent, message.data(), message.size(), MSG_NOSIGNAL);
}

template <class Call>
auto uninterrupted(Call call) {
  for (;;)
    if (const auto result = call(); result >= 0 || errno != EINTR) return result;
}

int checked(int result) {
  if (result < 0) throw failure("cannot start a worker process: {}", system_message());
  return result;
}

}  // namespace

void announce(std::string_view activity) {
  if (channel_to_parent >= 0) tell_parent(activity_tag, activity);
}

Worker::Worker(std::function<std::string(size_t)> serve, double patience)
    : serve_(std::move(serve)),
      patience_(patience),
      log_(checked(memfd_create("graft-log", MFD_CLOEXEC))) {
  fcntl(log_, F_SETFL, O_APPEND);
}

Worker::~Worker() {
  stop();
  close(log_);
}

void Worker::start() {
  // A sibling that inherited the child's end would keep it open, and so hide the child's death.
  static std::mutex forking;
  const std::lock_guard lock(forking);
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()));
  const pid_t child = fork();
  close(ends[child == 0 ? 0 : 1]);
  if (child == 0) {
    channel_to_parent = ends[1];
    serve_until_stopped();
  }
  if (child < 0) close(ends[0]);
  child_ = checked(child);
  channel_ = ends[0];
}

void Worker::serve_until_stopped() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(log_, STDOUT_FILENO);
  dup2(log_, STDERR_FILENO);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  size_t job = 0;
  while (uninterrupted([&] { return recv(channel_to_parent, &job, sizeof job, 0); }) > 0) {
    try {
      tell_parent(answer_tag, serve_(job));
    } catch (const Error& error) {
      tell_parent(error.kind() == Error::Kind::failure ? failure_tag : bad_input_tag, error.what());
    } catch (const std::exception& error) {
      tell_parent(failure_tag, error.what());
    } catch (...) {
      tell_parent(failure_tag, "an exception came out of the plugin");
    }
  }
  _exit(0);
}

std::string Worker::ask(size_t job) {
  std::ignore = ftruncate(log_, 0);
  if (child_ == 0) start();
  send(channel_, &job, sizeof job, MSG_NOSIGNAL);
  std::string activity = "starting";
  for (std::string message(longest_message, '\0');;) {
    pollfd watched{channel_, POLLIN, 0};
    const auto milliseconds = static_cast<int>(std::min<double>(patience_ * 1000, INT_MAX));
    if (uninterrupted([&] { return poll(&watched, 1, milliseconds); }) == 0) {
      stop();
      throw failure("it hung while {}, and was stopped (see the option timeout)", activity);
    }
    const ssize_t length =
        uninterrupted([&] { return recv(channel_, message.data(), message.size(), 0); });
    if (length <= 0) break;
    std::string text = message.substr(1, length - 1);
    if (message[0] == answer_tag) return text;
    if (message[0] != activity_tag)
      throw Error(message[0] == failure_tag ? Error::Kind::failure : Error::Kind::bad_input, text);
    activity = std::move(text);
  }
  const int status = reap();
  if (WIFSIGNALED(status))
    throw failure("it crashed ({}) while {}", strsignal(WTERMSIG(status)), activity);
  throw failure("it ended the process, with status {}, while {}", WEXITSTATUS(status), activity);
}

std::string Worker::printed() const {
  const off_t end = lseek(log_, 0, SEEK_END);
  std::string text(std::clamp<off_t>(end, 0, longest_log), '\0');
  text.resize(std::max<ssize_t>(pread(log_, text.data(), text.size(), end - std::ssize(text)), 0));
  return text.erase(text.find_last_not_of(" \n") + 1);
}

int Worker::reap() {
  int status = 0;
  kill(child_, SIGKILL);
  uninterrupted([&] { return waitpid(child_, &status, 0); });
  close(channel_);
  child_ = 0;
  return status;
}

void Worker::stop() {
  if (child_ != 0) reap();
}

}  // namespace graft::conform
