#include "base/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/tensor.h"

namespace graft {
namespace {

struct Release {
  std::function<void()> instead;

  void operator()(void* memory) const { instead ? instead() : std::free(memory); }
};

}  // namespace

std::shared_ptr<void> allocate_host(size_t bytes) {
  // Huge pages make first touch several times cheaper, which is most of the cost of loading.
  constexpr size_t huge_page = size_t{2} << 20;
  const bool huge = bytes >= 2 * huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? huge_page : alignment, std::max<size_t>(bytes, 1)) != 0)
    throw failure("out of host memory: cannot allocate {} bytes", bytes);
  if (huge) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return {memory, Release()};
}

std::shared_ptr<void> lend_host(void* memory, std::function<void()> give_back) {
  return {memory, Release{std::move(give_back)}};
}

bool is_host_allocation(const std::shared_ptr<const void>& owner) {
  return std::get_deleter<Release>(owner) != nullptr;
}

}  // namespace graft
