// Where threads hand in requests and wait for them. One of those that wait runs the next step.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <thread>

#include "base/fork.h"
#include "generate/decoder.h"

namespace graft::generate {

class Desk {
 public:
  Desk(const std::string& folder, const GeneratorSettings& settings, const Options& options);

  const Decoder& decoder() const { return decoder_; }

  /// Both refuse what the model cannot take. Neither is open yet.
  std::shared_ptr<Request> to_answer(const Tokens& prompt, const Sampling& sampling) const;
  std::shared_ptr<Request> to_score(const Tokens& tokens) const;

  /// Requests are read and changed only inside `use` or `is_ready`.
  template <class Use>
  auto locked(Use use) {
    const std::lock_guard lock(mutex_);
    return use(scheduler_);
  }
  /// If a step throws, nothing has changed for any request, and the next to wait tries it again.
  void wait_until(const std::function<bool()>& is_ready, const Poll& poll);

 private:
  std::shared_ptr<Request> request_for(const Tokens& tokens) const;
  void step(const Batch& batch, const Poll& poll);

  Decoder decoder_;
  int64_t capacity_;
  /// It is free during a step, so that neither a cancellation nor `fork` has to wait for one.
  ForkSafeMutex mutex_;
  Scheduler scheduler_;
  /// The process that is in a step, or 0. A child of `fork` does not wait for its parent's.
  pid_t stepping_ = 0;
  std::thread::id stepper_;
  std::atomic<uint32_t> steps_ended_ = 0;
};

}  // namespace graft::generate
