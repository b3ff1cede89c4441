// Memory that other processes of the same user can map.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <random>

#include "device.h"

namespace graft::cpu {
namespace {

/// The file has no name, so it cannot outlive its users. A reader opens the owner's descriptor.
struct Ticket {
  int32_t process, descriptor;
  uint64_t secret;  ///< Tells the memory from whatever has that descriptor later.
};

/// It lies before the elements.
struct alignas(GRAFT_ALIGNMENT) Header {
  Ticket ticket;
  uint64_t bytes;
};

/// A reader's writes stay its own. Pages that it has not written show the owner's.
Header* map(int descriptor, uint64_t bytes, int sharing) {
  void* start =
      mmap(nullptr, sizeof(Header) + bytes, PROT_READ | PROT_WRITE, sharing, descriptor, 0);
  return start != MAP_FAILED ? static_cast<Header*>(start) : nullptr;
}

std::mutex mutex;
std::map<const Header*, int> descriptors;  ///< A reader keeps none.

graft_status hand_out(Header* header, int descriptor, graft_memory** memory) {
  const std::lock_guard lock(mutex);
  descriptors[header] = descriptor;
  *memory = reinterpret_cast<graft_memory*>(header + 1);
  return GRAFT_OK;
}

}  // namespace

graft_status allocate_shared(graft_device* /*device*/, uint64_t bytes, graft_reach /*reach*/,
                             void* ticket, graft_memory** memory) {
  const int descriptor = memfd_create("graft-shared", MFD_CLOEXEC);
  Header* header =
      descriptor >= 0 && ftruncate(descriptor, static_cast<off_t>(sizeof(Header) + bytes)) == 0
          ? map(descriptor, bytes, MAP_SHARED)
          : nullptr;
  if (header == nullptr) {
    const graft_status status = host->fail(GRAFT_FAILED, "%s", std::strerror(errno));
    if (descriptor >= 0) close(descriptor);
    return status;
  }
  std::random_device random;
  *header = {{getpid(), descriptor, uint64_t{random()} << 32 | random()}, bytes};
  std::memcpy(ticket, &header->ticket, sizeof header->ticket);
  return hand_out(header, descriptor, memory);
}

graft_status open_shared(graft_device* /*device*/, uint64_t bytes, const void* ticket,
                         graft_memory** memory) {
  Ticket wanted{};
  std::memcpy(&wanted, ticket, sizeof wanted);
  const std::string path =
      "/proc/" + std::to_string(wanted.process) + "/fd/" + std::to_string(wanted.descriptor);
  std::error_code error;
  const int descriptor =
      std::filesystem::read_symlink(path, error).string().starts_with("/memfd:graft-shared")
          ? open(path.c_str(), O_RDONLY | O_CLOEXEC)
          : -1;
  Header found{};
  const bool is_it = descriptor >= 0 &&
                     pread(descriptor, &found, sizeof found, 0) == sizeof found &&
                     found.ticket.secret == wanted.secret && found.bytes == bytes;
  Header* header = is_it ? map(descriptor, bytes, MAP_PRIVATE) : nullptr;
  if (descriptor >= 0) close(descriptor);
  if (header != nullptr) return hand_out(header, -1, memory);
  return host->fail(GRAFT_FAILED, "its owner has let go of it, or is of another machine or user");
}

void free_shared(graft_device* /*device*/, graft_memory* memory) {
  Header* header = reinterpret_cast<Header*>(memory) - 1;
  const std::lock_guard lock(mutex);
  if (const int descriptor = descriptors.extract(header).mapped(); descriptor >= 0)
    close(descriptor);
  munmap(header, sizeof(Header) + header->bytes);
}

}  // namespace graft::cpu
