// Streams are real threads. Each dawdles before its work, for as long as the seed says.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "clock.h"
#include "options.h"

namespace graft::simnpu {

/// Work that fails loses the device: the rest is dropped, and new work is refused.
class Streams {
 public:
  explicit Streams(const Options& options);
  ~Streams();

  graft_stream* create();
  void destroy(graft_stream* stream);

  /// Claims the stream until `submit`.
  Turn take_turn(graft_stream* stream);
  /// Without a stream, the work is done at once. It may throw a Failure.
  void submit(const Turn& turn, std::function<void()> work);

  graft_event* record(graft_stream* stream);
  void hold_back(graft_stream* stream, graft_event* event);
  void wait(graft_event* event);
  bool has_passed(graft_event* event);
  void release(graft_event* event);

  /// Blocks until `cancel`.
  void hang();
  void cancel();
  /// Throws if the device is lost.
  void check();
  /// The work whose end the host has been told of. It may count on no more than that.
  Clock seen();

 private:
  graft_stream& find(graft_stream* stream);
  const Clock& find(graft_event* event);
  void check_locked() const;
  void serve(graft_stream& stream);
  void attempt(const std::function<void()>& work);

  const Options& options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<graft_stream*, std::unique_ptr<graft_stream>> streams_;
  std::map<graft_event*, std::unique_ptr<graft_event>> events_;
  Clock done_, seen_;
  size_t streams_made_ = 0;
  uint64_t immediate_calls_ = 0;
  std::string failure_;
};

}  // namespace graft::simnpu
