#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "base/alarm.h"

namespace graft {
namespace {

/// The tightest quota on this process's cgroup and those above it, in cores.
double cgroup_quota() {
  double cores = HUGE_VAL;
  auto limit = [&](double quota, double period) {
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  };
  std::filesystem::path group = "/";
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);)
    if (line.starts_with("0::/")) group = line.substr(3);
  for (;; group = group.parent_path()) {
    double quota = 0;
    double period = 0;
    std::ifstream("/sys/fs/cgroup" + group.string() + "/cpu.max") >> quota >> period;
    limit(quota, period);
    if (group == group.root_path()) break;
  }
  double quota = 0;
  double period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  limit(quota, period);
  return cores;
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  const double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, static_cast<int>(std::min(cores, std::ceil(cgroup_quota()))));
}

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr first_error;
  auto drain = [&] {
    try {
      for (size_t i = next++; i < count && !failed; i = next++) Alarm::check(), work(i);
    } catch (...) {
      if (!failed.exchange(true)) first_error = std::current_exception();
    }
  };
  {
    std::vector<std::future<void>> helpers;
    try {
      for (size_t t = 1; t < std::min(count, static_cast<size_t>(threads)); ++t)
        helpers.push_back(std::async(std::launch::async, [&, bell = Alarm::current()] {
          const Alarm alarm(bell);
          drain();
        }));
    } catch (const std::system_error&) {
      // The threads that did start do all the work.
    }
    drain();
    // Only this thread can ring the alarm for the others.
    for (const std::future<void>& helper : helpers)
      while (helper.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout)
        Alarm::has_rung();
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace graft
