#include "compile/order.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <set>

#include "ops/collective.h"

namespace graft {
namespace {

/// Enough to keep the network busy. The memory of any before these is free again.
constexpr size_t most_reductions = 2;

void advance(Clock& clock, const Clock& other) {
  for (const Lane lane : lanes) clock[lane] = std::max(clock[lane], other[lane]);
}

}  // namespace

void order_lanes(Program& program) {
  ByLane<Clock> clocks{};
  std::vector<std::optional<size_t>> writers(program.slots.size());
  std::deque<size_t> reductions;  // That may be under way.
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
    if (step.is_collective()) {
      if (exchange_of(*step.region.anchor, program.graph.symbols().hints()).reduces())
        reductions.push_back(i);
    } else if (step.provider != nullptr) {
      for (; reductions.size() > most_reductions; reductions.pop_front())
        needed.insert(reductions.front());
    }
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
