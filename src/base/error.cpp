#include "base/error.h"

#include <mutex>
#include <utility>

#include "base/bugs.h"

namespace graft {
namespace {

std::mutex bug_mutex;
std::string bug;

}  // namespace

Error::Error(Kind kind, std::string cause) : Error(kind, "", std::move(cause), "") {}

Error::Error(Kind kind, std::string place, std::string cause, std::string remedy)
    : kind_(kind), place_(std::move(place)), cause_(std::move(cause)), remedy_(std::move(remedy)) {
  message_ = place_.empty() ? cause_ : place_ + ":\n  " + cause_;
  if (!remedy_.empty()) message_ += "\n  try: " + remedy_;
}

Error Error::at(const std::string& place) const {
  return {kind_, place_.empty() ? place : place + ", " + place_, cause_, remedy_};
}

Error Error::remedy(std::string advice) const { return {kind_, place_, cause_, std::move(advice)}; }

void broken_invariant(const char* condition, const char* file, int line) {
  const std::string cause = sformat("`{}` does not hold at {}:{}", condition, file, line);
  if (const std::lock_guard lock(bug_mutex); bug.empty()) bug = cause;
  throw failure("internal error: {}", cause)
      .remedy("report this as a bug in graft, with the model");
}

std::string first_bug() {
  const std::lock_guard lock(bug_mutex);
  return bug;
}

}  // namespace graft
