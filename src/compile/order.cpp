#include "compile/order.h"

#include <algorithm>
#include <optional>
#include <set>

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

    std::set<size_t, std::greater<>> needed;  // A wait for a later one may cover the others.
    auto read = [&](int slot) {
      if (slot != Step::none && writers[slot]) needed.insert(*writers[slot]);
    };
    std::ranges::for_each(step.slots, read);
    read(step.status);
    for (const size_t position : needed) {
      Step& writer = program.steps[position];
      if (now[writer.lane] > position) continue;
      step.waits.push_back(position);
      writer.is_awaited = true;
      advance(now, writer.ended);
      now[writer.lane] = position + 1;
    }
    step.ended = now;
    now[step.lane] = i + 1;

    const size_t inputs = step.provider != nullptr ? step.region.inputs.size() : 1;
    for (const int slot : std::span(step.slots).subspan(inputs)) writers[slot] = i;
    if (step.status != Step::none) writers[step.status] = i;
  }
}

}  // namespace graft
