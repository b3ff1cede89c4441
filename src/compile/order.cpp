#include "compile/order.h"

#include <algorithm>
#include <optional>

namespace graft {
namespace {

void advance(Clock& clock, const Clock& other) {
  for (const Lane lane : lanes) clock[lane] = std::max(clock[lane], other[lane]);
}

}  // namespace

void order_lanes(Program& program) {
  ByLane<Clock> clocks{};
  std::vector<std::optional<size_t>> writers(program.slots.size());
  for (size_t i = 0; i < program.steps.size(); ++i) {
    Step& step = program.steps[i];
    Clock& now = clocks[step.lane];
    advance(now, clocks[Lane::host]);  // The host hands out every step, after its own before it.

    auto read = [&](int slot) {
      if (slot == Step::none || !writers[slot]) return;
      Step& writer = program.steps[*writers[slot]];
      if (now[writer.lane] > *writers[slot]) return;
      step.waits.push_back(*writers[slot]);
      writer.is_awaited = true;
      advance(now, writer.ended);
      now[writer.lane] = *writers[slot] + 1;
    };
    std::ranges::for_each(step.slots, read);
    read(step.status);
    step.ended = now;
    now[step.lane] = i + 1;

    const size_t inputs = step.provider != nullptr ? step.region.inputs.size() : 1;
    for (const int slot : std::span(step.slots).subspan(inputs)) writers[slot] = i;
    if (step.status != Step::none) writers[step.status] = i;
  }
}

}  // namespace graft
