// The public API, over the Desk.
#include <deque>

#include "base/error.h"
#include "generate/desk.h"
#include "runtime/report.h"

namespace graft {

using generate::Desk;
using generate::Request;
using generate::Scheduler;

class Generator::Engine : public Desk {
 public:
  using Desk::Desk;
};

/// Keeps a request open.
class Generator::Stream::Ticket {
 public:
  Ticket(std::shared_ptr<Desk> desk, std::shared_ptr<Request> request)
      : desk_(std::move(desk)), request_(std::move(request)), read_(request_->tokens.size()) {
    if (!request_->is_over()) desk_->locked([&](Scheduler& scheduler) { scheduler.add(request_); });
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { cancel(); }

  std::optional<int64_t> next(const Poll& poll) {
    std::optional<int64_t> token;
    desk_->wait_until(
        [&] {
          if (has_unread()) token = request_->tokens[read_++];
          return token || request_->is_over();
        },
        poll);
    if (!token && request_->failure) throw Error(*request_->failure);
    return token;
  }

  /// No step changes it any more.
  const Request& finished(const Poll& poll) {
    desk_->wait_until([&] { return request_->is_over(); }, poll);
    if (request_->failure) throw Error(*request_->failure);
    return *request_;
  }

  void cancel() {
    desk_->locked([&](Scheduler& scheduler) {
      const bool is_open = !request_->is_over();
      if (is_open) scheduler.remove(request_);
      if (is_open || has_unread()) request_->finish = Finish::cancelled;
      read_ = request_->tokens.size();
    });
  }

  std::optional<Finish> finish_reason() const {
    return desk_->locked(
        [&](Scheduler& /*scheduler*/) { return has_unread() ? std::nullopt : request_->finish; });
  }

 private:
  bool has_unread() const { return read_ < request_->tokens.size(); }

  std::shared_ptr<Desk> desk_;
  std::shared_ptr<Request> request_;
  size_t read_;
};

Generator::Stream::Stream(std::unique_ptr<Ticket> ticket) : ticket_(std::move(ticket)) {}
Generator::Stream::Stream(Stream&&) noexcept = default;
Generator::Stream& Generator::Stream::operator=(Stream&&) noexcept = default;
Generator::Stream::~Stream() = default;

std::optional<int64_t> Generator::Stream::next(const Poll& poll) { return ticket_->next(poll); }
void Generator::Stream::cancel() { ticket_->cancel(); }
std::optional<Generator::Stream::Finish> Generator::Stream::finish_reason() const {
  return ticket_->finish_reason();
}

Generator::Generator(const std::string& folder, const GeneratorSettings& settings,
                     const Options& options)
    : engine_(std::make_shared<Engine>(folder, settings, options)) {}

std::vector<Tokens> Generator::generate(const std::vector<Tokens>& prompts,
                                        const Sampling& sampling, const Poll& poll) const {
  engine_->to_answer({0}, sampling);  // Its faults are no prompt's.
  std::vector<std::shared_ptr<Request>> requests;
  for (const Tokens& prompt : prompts) try {
      requests.push_back(engine_->to_answer(prompt, sampling));
    } catch (const Error& error) {
      throw error.at(sformat("prompt {}", requests.size()));
    }
  std::deque<Stream::Ticket> tickets;
  for (const auto& request : requests) tickets.emplace_back(engine_, request);
  std::vector<Tokens> answers;
  for (Stream::Ticket& ticket : tickets) {
    const Request& request = ticket.finished(poll);
    answers.emplace_back(request.tokens.begin() + request.prompt_length, request.tokens.end());
  }
  return answers;
}

Generator::Stream Generator::stream(const Tokens& prompt, const Sampling& sampling) const {
  return Stream(std::make_unique<Stream::Ticket>(engine_, engine_->to_answer(prompt, sampling)));
}

std::vector<float> Generator::score(const Tokens& tokens, const Poll& poll) const {
  return Stream::Ticket(engine_, engine_->to_score(tokens)).finished(poll).scores;
}

int64_t Generator::context() const { return engine_->decoder().folder().blueprint().context; }

std::string Generator::explain() const {
  const Runner& runner = engine_->decoder().runner();
  const std::optional<RunRecord> run = runner.last_run();
  if (!run) throw bad_input("there is nothing to explain yet").remedy("generate a token first");
  return report(*run, runner.device());
}

std::map<std::string, int64_t> Generator::stats() const {
  std::map<std::string, int64_t> stats = engine_->decoder().runner().stats();
  stats.erase("runs");
  stats.merge(engine_->locked([](Scheduler& scheduler) { return scheduler.stats(); }));
  return stats;
}

}  // namespace graft
