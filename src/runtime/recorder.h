// Putting the steps of a run on a profile's timeline.
#pragma once

#include "base/timeline.h"
#include "compile/program.h"

namespace graft {

/// How the steps of one Program appear there.
struct Tracks {
  Tracks(Timeline& timeline, const Program& program);

  Timeline& timeline;
  std::vector<size_t> subjects;  ///< By step.
};

/// Work on a stream ends when the host sees its event pass. It starts when it has been handed out,
/// and all that it comes after has ended.
class Recorder {
 public:
  using Time = Timeline::Time;

  Recorder(std::shared_ptr<const Tracks> tracks, const Program& program);

  /// For a step that the host has just finished.
  void note(size_t step, Time::time_point start);
  /// Gives the work in a form that notes itself, on whichever thread.
  std::function<void()> noting(size_t step, std::function<void()> work) const;
  void expect(size_t step, Time::time_point handed_out, Fence end);

  /// Notes the steps that have ended meanwhile. Gives whether there were any.
  bool sweep();
  /// Looks on closely until the steps before `end` have ended. It gives up on one that is slow.
  void follow(size_t end);

 private:
  struct Pending {
    size_t step;
    Time::time_point handed_out;
    Fence end;
  };

  const std::shared_ptr<const Tracks> tracks_;
  const Program& program_;
  ByLane<std::vector<Pending>> pending_;
  ByLane<size_t> noted_{};  ///< Of those.
  ByLane<Time::time_point> free_since_{};
  std::vector<Time::time_point> ends_;  ///< By step.
};

}  // namespace graft
