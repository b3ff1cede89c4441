// Making errors: `throw bad_input("...", values).remedy("...")`.
#pragma once

#include "base/format.h"
#include "graft/error.h"

namespace graft {

template <class... Args>
Error bad_input(std::string_view cause, const Args&... args) {
  return {Error::Kind::bad_input, sformat(cause, args...)};
}

template <class... Args>
Error failure(std::string_view cause, const Args&... args) {
  return {Error::Kind::failure, sformat(cause, args...)};
}

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace graft

/// For our own bugs. A bad model gets an error of its own.
#define GRAFT_ASSERT(condition) \
  ((condition) ? void() : ::graft::broken_invariant(#condition, __FILE__, __LINE__))
