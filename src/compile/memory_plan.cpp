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

/// The temporaries that one lane first writes in one memory. Only what that lane knows to have
/// ended is safe for it to overwrite.
struct Stretch {
  Arena arena;
  int64_t bytes = 0;
  std::vector<int> slots;
  std::vector<int> dead;  ///< No later step uses them, but another lane may still be doing so.
};

struct Life {
  size_t first = SIZE_MAX, last = 0;
  Clock uses{};
};

std::vector<Life> find_lives(const Program& program) {
  std::vector<Life> lives(program.slots.size());
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    auto touch = [&](int slot) {
      if (slot == Step::none) return;
      lives[slot].first = std::min(lives[slot].first, i);
      lives[slot].last = i;
      lives[slot].uses[step.lane] = i + 1;
    };
    std::ranges::for_each(step.slots, touch);
    touch(step.scratch);
    touch(step.status);
  }
  for (const int slot : {program.host_statuses, program.device_statuses})
    if (slot != Step::none) lives[slot].last = program.steps.size();
  return lives;
}

}  // namespace

MemoryPlan plan_memory(const Program& program, const Ints& bytes) {
  const std::vector<Life> lives = find_lives(program);
  std::vector<std::vector<int>> born(program.steps.size() + 1);
  std::vector<std::vector<int>> dying(program.steps.size() + 1);
  for (int slot = 0; slot < std::ssize(program.slots); ++slot)
    if (const Slot::Kind kind = program.slots[slot].kind;
        kind == Slot::Kind::temporary || kind == Slot::Kind::provided) {
      born[lives[slot].first].push_back(slot);
      dying[lives[slot].last].push_back(slot);
    }

  std::map<std::pair<Space, Lane>, Stretch> stretches;
  auto stretch_of = [&](int slot) -> Stretch& {
    return stretches[{program.slots[slot].space, program.steps[lives[slot].first].lane}];
  };
  auto bytes_of = [&](int slot) {
    const bool is_provided = program.slots[slot].kind == Slot::Kind::provided;
    return round_up(std::max<int64_t>(is_provided ? 0 : bytes[slot], 1), alignment);
  };

  MemoryPlan plan{Ints(program.slots.size())};
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Clock& ended = program.steps[i].ended;
    for (const int slot : born[i]) {
      Stretch& stretch = stretch_of(slot);
      std::erase_if(stretch.dead, [&](int old) {
        if (std::ranges::any_of(lanes, [&](Lane l) { return lives[old].uses[l] > ended[l]; }))
          return false;
        stretch.arena.give_back(plan.offsets[old], bytes_of(old));
        return true;
      });
      plan.offsets[slot] = stretch.arena.take(bytes_of(slot));
      stretch.bytes = std::max(stretch.bytes, plan.offsets[slot] + bytes_of(slot));
      stretch.slots.push_back(slot);
    }
    for (const int slot : dying[i]) stretch_of(slot).dead.push_back(slot);
  }

  for (const auto& [key, stretch] : stretches) {
    int64_t& total = plan.arena_bytes[key.first];
    for (const int slot : stretch.slots) plan.offsets[slot] += total;
    total += stretch.bytes;
  }
  return plan;
}

}  // namespace graft
