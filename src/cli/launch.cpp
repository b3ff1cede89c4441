// `graft launch`: starts the ranks of a job on this machine, as torchrun would.
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "base/options.h"
#include "cli/command.h"
#include "cli/ranks.h"
#include "cluster/socket.h"

namespace graft {
namespace {

/// Each is a process, with two pipes to this one.
constexpr int64_t most_local_ranks = 256;

/// PyTorch's own store takes the port, and the rendezvous the next. They lie below the ephemeral
/// ones, which any connection might take in the meantime.
int64_t free_ports() {
  std::random_device chance;
  for (int tries = 0;; ++tries) {
    try {
      const int64_t port = 10000 + chance() % 20000;
      for (const int64_t each : {port, port + 1}) Socket::listen("127.0.0.1", each);
      return port;
    } catch (const Error&) {
      if (tries == 100) throw;
    }
  }
}

class Launch final : public Command {
 public:
  std::vector<Flag> flags() override { return {{"-n,--ranks", "N", "How many to start", &count_}}; }
  std::vector<std::string>* words() override { return &command_; }

  void run(const Options& options) override {
    if (count_ < 1 || count_ > most_local_ranks)
      throw bad_input("-n must be from 1 to {}", most_local_ranks)
          .remedy("graft launch -n 2 python train.py");
    if (command_.empty())
      throw bad_input("no command was given to launch").remedy("graft launch -n 2 python train.py");
    Variables shared = {{"WORLD_SIZE", std::to_string(count_)},
                        {"LOCAL_WORLD_SIZE", std::to_string(count_)},
                        {"MASTER_ADDR", "127.0.0.1"},
                        {"MASTER_PORT", std::to_string(free_ports())},
                        {"GRAFT_RUN_ID", sformat("{}-{}", getpid(), std::random_device()())},
                        {"PYTHONUNBUFFERED", "1"}};
    const Settings settings(options);
    for (const auto& [name, value] : settings.chosen()) shared[OptionSpec{name}.variable()] = value;
    std::vector<Variables> each(count_, shared);
    for (int64_t rank = 0; rank < count_; ++rank)
      each[rank]["RANK"] = each[rank]["LOCAL_RANK"] = std::to_string(rank);
    run_ranks(command_, each);
  }

 private:
  int64_t count_ = 0;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> launch_command() { return std::make_unique<Launch>(); }

}  // namespace graft
