#include "compile/memory_plan.h"

#include <algorithm>

namespace graft {
namespace {

/// First fit. The lowest gap is usually one that was just freed, and so is still in the cache.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    const auto gap =
        std::ranges::find_if(gaps_, [&](const auto& g) { return g.second - g.first >= bytes; });
    const auto [start, end] = *gap;
    gaps_.erase(gap);
    if (start + bytes < end) gaps_[start + bytes] = end;
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    int64_t end = start + bytes;
    if (const auto after = gaps_.find(end); after != gaps_.end()) {
      end = after->second;
      gaps_.erase(after);
    }
    auto before = gaps_.lower_bound(start);
    if (before != gaps_.begin() && (--before)->second == start) start = before->first;
    gaps_[start] = end;
  }

 private:
  std::map<int64_t, int64_t> gaps_ = {{0, INT64_MAX}};  // Each one's end, by its start.
};

}  // namespace

MemoryPlan plan_memory(const Program& program, std::span<const int64_t> symbols) {
  const size_t end = program.steps.size();
  std::vector<size_t> first(program.slots.size(), end);
  std::vector<size_t> last(program.slots.size(), 0);
  auto touch = [&](int slot, size_t step) {
    if (slot == Step::none) return;
    first[slot] = std::min(first[slot], step);
    last[slot] = std::max(last[slot], step);
  };
  for (size_t i = 0; i < end; ++i) {
    const Step& step = program.steps[i];
    for (const int slot : step.slots) touch(slot, i);
    touch(step.scratch, i);
    touch(step.status, i);
    touch(step.status, end);
    // An upload may read its source at any time until the run ends.
    if (step.provider == nullptr && program.slots[step.slots[1]].space != nullptr)
      touch(step.slots[0], end);
  }

  std::vector<std::vector<size_t>> born(end + 1);
  std::vector<std::vector<size_t>> dying(end + 1);
  for (size_t slot = 0; slot < program.slots.size(); ++slot)
    if (program.slots[slot].kind == Slot::Kind::temporary) {
      born[first[slot]].push_back(slot);
      dying[last[slot]].push_back(slot);
    }

  MemoryPlan plan{std::vector<int64_t>(program.slots.size())};
  std::map<const Device*, Arena> arenas;
  auto bytes_of = [&](size_t slot) {
    return round_up(std::max<int64_t>(program.slots[slot].bytes.evaluate(symbols), 1), alignment);
  };
  for (size_t i = 0; i < end; ++i) {
    for (const size_t slot : born[i]) {
      const Device* space = program.slots[slot].space;
      plan.offsets[slot] = arenas[space].take(bytes_of(slot));
      plan.arena_bytes[space] =
          std::max(plan.arena_bytes[space], plan.offsets[slot] + bytes_of(slot));
    }
    for (const size_t slot : dying[i])
      arenas[program.slots[slot].space].give_back(plan.offsets[slot], bytes_of(slot));
  }
  return plan;
}

}  // namespace graft
