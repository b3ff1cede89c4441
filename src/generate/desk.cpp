#include "generate/desk.h"

#include <unistd.h>

#include <chrono>

#include "base/error.h"

namespace graft::generate {
namespace {

void check_tokens(std::string_view what, const Tokens& tokens, int64_t vocabulary) {
  for (size_t i = 0; i < tokens.size(); ++i)
    if (tokens[i] < 0 || tokens[i] >= vocabulary)
      throw bad_input("token {} of {} is {}, but the model's go from 0 to {}", i, what, tokens[i],
                      vocabulary - 1)
          .remedy("use the tokenizer that came with the model");
}

}  // namespace

Desk::Desk(const std::string& folder, const GeneratorSettings& settings, const Options& options)
    : decoder_(folder, settings, options),
      capacity_(decoder_.blocks() * settings.block_size),
      scheduler_(decoder_.blocks(), settings.block_size, settings.step_tokens) {}

std::shared_ptr<Request> Desk::request_for(const Tokens& tokens) const {
  const Blueprint& model = decoder_.folder().blueprint();
  const int64_t length = std::ssize(tokens);
  if (length == 0) throw bad_input("the prompt is empty").remedy("give at least one token");
  if (length > model.context)
    throw bad_input("the prompt has {} tokens, but the model's context holds {}", length,
                    model.context)
        .remedy("shorten it");
  if (length > capacity_)
    throw bad_input("the prompt has {} tokens, but the cache holds {}", length, capacity_)
        .remedy("a higher cache_tokens");
  check_tokens("the prompt", tokens, model.vocabulary);
  return std::make_shared<Request>(
      Request{.tokens = tokens,
              .prompt_length = length,
              .limit = length,
              .root = model.rope && model.rope->is_long(length) ? long_root : usual_root});
}

std::shared_ptr<Request> Desk::to_answer(const Tokens& prompt, const Sampling& sampling) const {
  const Folder& folder = decoder_.folder();
  const std::shared_ptr<Request> request = request_for(prompt);
  const int64_t room = std::min(folder.blueprint().context, capacity_) - request->limit;
  const int64_t wanted = sampling.max_new_tokens.value_or(room);
  if (wanted < 0) throw bad_input("max_new_tokens cannot be {}", wanted).remedy("0 or more");
  check_tokens("stop_tokens", sampling.stop_tokens.value_or(Tokens()),
               folder.blueprint().vocabulary);
  request->limit += std::min(wanted, room);
  request->sampler.emplace(sampling);
  request->stop_tokens = sampling.stop_tokens.value_or(folder.stop_tokens());
  if (request->limit == request->prompt_length) request->finish = Request::Finish::length;
  return request;
}

std::shared_ptr<Request> Desk::to_score(const Tokens& tokens) const {
  const std::shared_ptr<Request> request = request_for(tokens);
  if (tokens.size() == 1) request->finish = Request::Finish::length;
  return request;
}

void Desk::step(const Batch& batch, const Poll& poll) {
  const auto end = [](Desk* desk) {
    desk->locked([&](Scheduler& /*scheduler*/) { desk->stepping_ = 0, ++desk->steps_ended_; });
    desk->steps_ended_.notify_all();
  };
  const std::unique_ptr<Desk, decltype(end)> ending(this);
  const Tensor logits = decoder_.step(batch, poll);
  locked([&](Scheduler& scheduler) { scheduler.commit(batch, logits); });
}

void Desk::wait_until(const std::function<bool()>& is_ready, const Poll& poll) {
  using Clock = std::chrono::steady_clock;
  for (auto polled = Clock::now();;) {
    std::unique_lock lock(mutex_);
    if (is_ready()) return;
    if (stepping_ == getpid()) {
      if (stepper_ == std::this_thread::get_id())
        throw bad_input("this thread is in the middle of one of the generator's steps")
            .remedy("wait for tokens outside of a poll or a signal handler");
      const uint32_t seen = steps_ended_;
      lock.unlock();
      steps_ended_.wait(seen);
    } else {
      const Batch batch = scheduler_.plan();
      GRAFT_ASSERT(!batch.empty());
      stepping_ = getpid(), stepper_ = std::this_thread::get_id();
      lock.unlock();
      step(batch, poll);
    }
    if (poll && Clock::now() - polled > std::chrono::milliseconds(100))
      poll(), polled = Clock::now();
  }
}

}  // namespace graft::generate
