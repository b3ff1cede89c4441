// Letting other Python threads run while the engine works.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <functional>
#include <memory>

#include "graft/graft.h"

namespace graft {

/// For `nb::call_guard` too.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      // Python is exiting, and ends a daemon thread by unwinding it, which a destructor forbids.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <class Work>
auto without_gil(Work work) {
  const WithoutGil released;
  return work();
}

/// A Python object that any thread may copy, and let go of.
inline std::shared_ptr<const nanobind::object> shared(nanobind::object object) {
  return {new nanobind::object(std::move(object)), [](const nanobind::object* last) {
            const nanobind::gil_scoped_acquire held;
            delete last;
          }};
}

/// `fork` waits for a compilation while it holds the GIL, which tracing needs. So Python waits for
/// the work that may trace first. The GIL guards these.
struct Traffic {
  static inline int runs = 0, forks = 0;
  static inline thread_local int own_runs = 0;

  static void wait_for(const int& count, int own = 0) {
    while (count > own) without_gil([] { usleep(200); });
  }
};

/// `without_gil`, for work that may call back.
template <class Work>
auto may_trace(Work work) {
  Traffic::wait_for(Traffic::forks);
  const auto leave = [](int* runs) { --*runs, --Traffic::own_runs; };
  ++Traffic::own_runs;
  const std::unique_ptr<int, decltype(leave)> running(&++Traffic::runs);
  return without_gil(work);
}

/// For `RunOptions::poll`. Python handles signals on its main thread alone.
inline std::function<void()> signal_check() {
  namespace nb = nanobind;
  static unsigned long main_thread = 0;
  if (main_thread == 0)
    main_thread = nb::cast<unsigned long>(
        nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  if (PyThread_get_thread_ident() != main_thread) return {};
  return [] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
}

/// It ends the runs of a thread that works in the background.
inline thread_local std::stop_token own_stop;

inline RunOptions run_options(bool on_device) {
  return {.on_device = on_device, .poll = signal_check(), .stop = own_stop};
}

}  // namespace graft
