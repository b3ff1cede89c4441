#include "compile/memory_plan.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace graft {
namespace {

constexpr uint64_t endless = uint64_t{1} << 60;

/// First fit. The lowest gap is usually one that was just freed, and so is still in the cache.
class Arena {
 public:
  /// It crosses no multiple of `piece` that it need not.
  int64_t take(int64_t bytes, int64_t piece) {
    const auto place = [&](int64_t at) {
      return at % piece + bytes > piece ? round_up(at, piece) : at;
    };
    const auto gap = std::ranges::find_if(
        gaps_, [&](const auto& g) { return g.second - place(g.first) >= bytes; });
    const int64_t start = place(gap->first), end = gap->second;
    start > gap->first ? void(gap->second = start) : void(gaps_.erase(gap));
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
  size_t freed = SIZE_MAX;  ///< The first step that could have its bytes.
};

/// Places the largest first. It gives up the cache, and is for micro-batches: their sums of
/// gradients wander through the arena, and under first fit cut it up ever more.
void pack_tightly(Stretch& stretch, const std::vector<Life>& lives,
                  const std::function<int64_t(int)>& bytes_of, Ints& offsets) {
  constexpr size_t most_slots = 1 << 15;  // Its time is quadratic.
  if (stretch.slots.size() > most_slots) return;
  struct Block {
    int64_t start, end;
    size_t first, freed;
    int slot;
  };
  std::vector<Block> blocks;  // By start.
  int64_t total = 0;
  std::ranges::stable_sort(stretch.slots, std::greater(), bytes_of);
  for (const int slot : stretch.slots) {
    Block own{0, bytes_of(slot), lives[slot].first, lives[slot].freed, slot};
    for (const Block& other : blocks) {
      if (other.start >= own.end) break;
      if (other.first >= own.freed || own.first >= other.freed || other.end <= own.start) continue;
      own.end += other.end - std::exchange(own.start, other.end);
    }
    blocks.insert(std::ranges::upper_bound(blocks, own.start, {}, &Block::start), own);
    total = std::max(total, own.end);
  }
  if (total >= stretch.bytes) return;
  stretch.bytes = total;
  for (const Block& block : blocks) offsets[block.slot] = block.start;
}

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
  std::vector<Life> lives = find_lives(program);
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

  // The allocator rounds sizes up, but never past a power of two.
  const auto piece_of = [&](Space space) {
    const uint64_t largest =
        space == Space::device ? program.device->description().largest_allocation : 0;
    return static_cast<int64_t>(
        std::bit_floor(largest > 0 ? std::clamp<uint64_t>(largest, alignment, endless) : endless));
  };

  MemoryPlan plan{Ints(program.slots.size()), Ints(program.slots.size())};
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Clock& ended = program.steps[i].ended;
    for (const int slot : born[i]) {
      Stretch& stretch = stretch_of(slot);
      std::erase_if(stretch.dead, [&](int old) {
        if (std::ranges::any_of(lanes, [&](Lane l) { return lives[old].uses[l] > ended[l]; }))
          return false;
        stretch.arena.give_back(plan.offsets[old], bytes_of(old));
        lives[old].freed = i;
        return true;
      });
      plan.offsets[slot] = stretch.arena.take(bytes_of(slot), piece_of(program.slots[slot].space));
      stretch.bytes = std::max(stretch.bytes, plan.offsets[slot] + bytes_of(slot));
      stretch.slots.push_back(slot);
    }
    for (const int slot : dying[i]) stretch_of(slot).dead.push_back(slot);
  }

  const bool has_micro_batches = std::ranges::any_of(program.steps, [](const Step& step) {
    return step.provider != nullptr && step.region.anchor->pass() > 1;
  });
  std::map<Space, int64_t> totals;
  for (auto& [key, stretch] : stretches) {
    const int64_t piece = piece_of(key.first);
    if (has_micro_batches && stretch.bytes <= piece)
      pack_tightly(stretch, lives, bytes_of, plan.offsets);
    int64_t& total = totals[key.first];
    if (total % piece + stretch.bytes > piece) total = round_up(total, piece);
    for (const int slot : stretch.slots) {
      const int64_t place = total + plan.offsets[slot];
      plan.pieces[slot] = place / piece, plan.offsets[slot] = place % piece;
      int64_t& extent = plan.piece_bytes[{key.first, place / piece}];
      extent = std::max(extent, place % piece + bytes_of(slot));
    }
    total += stretch.bytes;
  }
  return plan;
}

int64_t MemoryPlan::arena_bytes(Space space) const {
  int64_t total = 0;
  for (const auto& [piece, bytes] : piece_bytes) total += piece.first == space ? bytes : 0;
  return total;
}

}  // namespace graft
