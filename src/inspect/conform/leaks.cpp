#include "inspect/conform/leaks.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <utility>

#include "base/error.h"
#include "inspect/conform/worker.h"

namespace graft::conform {
namespace {

/// Only a leak lasts this long. With oneDNN, the heap grows for eight rounds before it settles.
constexpr int rounds = 40;
/// One round without growth may only mean that another thread was late in freeing something.
constexpr int enough_quiet_rounds = 3;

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

}  // namespace

int64_t bytes_in_use(const Device& device) {
  const auto call = device.calls().bytes_in_use;
  return call != nullptr ? static_cast<int64_t>(device.driver()->call(call)) : 0;
}

void check_for_leak(const Device& device, std::string_view what, int repeats,
                    const std::function<void()>& work) {
  std::array<int64_t, gauges.size()> level{}, least_growth{}, quiet_rounds{};
  least_growth.fill(INT64_MAX);
  auto leaks = [&](size_t i) { return quiet_rounds[i] < enough_quiet_rounds; };
  for (int round = 0; round <= rounds; ++round) {
    announce(sformat("repeating {}", what));
    for (int i = 0; i < repeats; ++i) work();
    bool any = false;
    for (size_t i = 0; i < gauges.size(); ++i) {
      const int64_t before = std::exchange(level[i], gauges[i].read(device));
      const int64_t growth = (level[i] - before) / repeats;
      if (growth >= gauges[i].smallest_leak) least_growth[i] = std::min(least_growth[i], growth);
      if (growth < gauges[i].smallest_leak && round > 0) ++quiet_rounds[i];
      any |= leaks(i);
    }
    if (!any) return;
  }
  for (size_t i = 0; i < gauges.size(); ++i)
    if (leaks(i))
      throw failure("each {} leaks about {} bytes of {}", what, least_growth[i], gauges[i].name);
}

}  // namespace graft::conform
