#include "inspect/conform/leaks.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "inspect/conform/worker.h"

namespace graft::conform {
namespace {

/// Only a leak lasts this long. With oneDNN, the heap grows for eight rounds before it settles.
constexpr int rounds = 40;
/// One round without growth may only mean that another thread was late in freeing something.
constexpr size_t enough_quiet_rounds = 3;
/// A level that goes up and down is judged over so many.
constexpr size_t long_look = 10;

struct Gauge {
  std::string_view name;
  int64_t (*read)(const Device&);
  int64_t smallest_leak;
};

int64_t heap_bytes(const Device& /*device*/) {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

int64_t mapped_bytes(const Device& /*device*/) {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

constexpr std::array<Gauge, 3> gauges = {{{"device memory, by `bytes_in_use`", bytes_in_use, 1},
                                          {"the process's heap", heap_bytes, 16},
                                          {"the process's mapped memory", mapped_bytes, 2048}}};

/// `step` is the least that a leak would add in a round.
bool has_settled(const Ints& levels, int64_t step) {
  const auto growth = [&](size_t back, size_t length) {
    return levels[levels.size() - 1 - back] - levels[levels.size() - 1 - back - length];
  };
  size_t quiet = 0;
  while (quiet + 1 < levels.size() && growth(quiet, 1) < step) ++quiet;
  return quiet >= enough_quiet_rounds ||
         (levels.size() > long_look && growth(0, long_look) < step * int64_t{long_look});
}

}  // namespace

int64_t bytes_in_use(const Device& device) {
  const auto call = device.calls().bytes_in_use;
  return call != nullptr ? static_cast<int64_t>(device.driver()->call(call)) : 0;
}

void check_for_leak(const Device& device, std::string_view what, int repeats,
                    const std::function<void()>& work) {
  std::array<Ints, gauges.size()> levels;
  for (Ints& each : levels) each.reserve(rounds + 1);
  std::array<bool, gauges.size()> is_cleared{};
  for (int round = 0; round <= rounds; ++round) {
    announce(sformat("repeating {}", what));
    for (int i = 0; i < repeats; ++i) work();
    for (size_t i = 0; i < gauges.size(); ++i) {
      levels[i].push_back(gauges[i].read(device));
      is_cleared[i] |= has_settled(levels[i], gauges[i].smallest_leak * repeats);
    }
    if (std::ranges::all_of(is_cleared, std::identity())) return;
  }
  for (size_t i = 0; i < gauges.size(); ++i)
    if (!is_cleared[i])
      throw failure("each {} leaks about {} bytes of {}", what,
                    (levels[i].back() - levels[i].end()[-1 - int64_t{long_look}]) /
                        int64_t{long_look} / repeats,
                    gauges[i].name);
}

}  // namespace graft::conform
