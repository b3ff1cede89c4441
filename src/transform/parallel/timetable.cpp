#include "transform/parallel/timetable.h"

#include <algorithm>

namespace graft {

std::vector<Turn> timetable(int64_t stages, int64_t micro_batches, bool alternates) {
  struct Progress {
    int64_t forward = 0, backward = 0;  ///< The micro-batches that are done.
    int64_t ends_at = 0;
    bool is_busy = false, is_backward = false;
  };
  std::vector<Progress> all(stages);
  std::vector<Turn> turns;
  // A backward pass takes twice as long as a forward one.
  for (int64_t now = 0; all[0].backward < micro_batches; ++now) {
    for (int64_t stage = 0; stage < stages; ++stage)
      if (Progress& own = all[stage]; own.is_busy && own.ends_at == now) {
        turns.push_back({stage, (own.is_backward ? own.backward : own.forward)++, own.is_backward});
        own.is_busy = false;
      }
    for (int64_t stage = 0; stage < stages; ++stage) {
      Progress& own = all[stage];
      if (own.is_busy) continue;
      own.is_backward = own.forward == micro_batches ||
                        (alternates && own.forward - own.backward == stages - stage);
      own.is_busy =
          own.is_backward
              ? own.backward < (stage + 1 < stages ? all[stage + 1].backward : own.forward)
              : own.forward < (stage > 0 ? all[stage - 1].forward : micro_batches);
      own.ends_at = now + (own.is_backward ? 2 : 1);
    }
  }
  return turns;
}

}  // namespace graft
