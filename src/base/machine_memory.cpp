#include "base/machine_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"

namespace graft {

int64_t peak_resident_bytes() {
  // getrusage comes second because its peak includes that of the parent, before `exec`.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(line.find(':') + 1)) * 1024;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

Tensor allocate_if_it_fits(DType dtype, const Ints& shape) {
  constexpr double gib = 1 << 30;
  const int64_t needed = count_of(shape) * static_cast<int64_t>(element_bytes(dtype));
  const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (needed > installed)
    throw bad_input("{}{} takes {:.1f} GiB, and this machine has {:.1f}", dtype, shape,
                    static_cast<double>(needed) / gib, static_cast<double>(installed) / gib)
        .remedy("a smaller shape");
  return {dtype, shape};
}

}  // namespace graft
