#include "links.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <random>
#include <thread>

using namespace graft::simnpu;

struct graft_group::Mailbox {
  std::atomic<uint64_t> joined;  ///< Only the first mailbox's counts.
  std::atomic<uint64_t> meetings;
  std::array<uint64_t, 5> label;  ///< What its rank takes the collective to be.
  alignas(GRAFT_ALIGNMENT) std::array<std::byte, 1 << 18> bytes;
};

namespace graft::simnpu {
namespace {

bool reduces(const graft_collective& work) {
  return work.kind == GRAFT_ALL_REDUCE || work.kind == GRAFT_REDUCE ||
         work.kind == GRAFT_REDUCE_SCATTER;
}

template <class T>
void combine_as(graft_reduction reduction, std::byte* into, const std::byte* more, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(T); ++i) {
    T& a = reinterpret_cast<T*>(into)[i];
    const T b = reinterpret_cast<const T*>(more)[i];
    const bool stays = std::isnan(a) || (reduction == GRAFT_MAX ? a > b : a < b);
    a = reduction == GRAFT_SUM ? a + b : reduction == GRAFT_PRODUCT ? a * b : stays ? a : b;
  }
}

/// Null for a type that the links cannot reduce.
decltype(&combine_as<float>) combiner(graft_dtype dtype) {
  return dtype == GRAFT_F32   ? combine_as<float>
         : dtype == GRAFT_I32 ? combine_as<int32_t>
         : dtype == GRAFT_I64 ? combine_as<int64_t>
                              : nullptr;
}

}  // namespace

void name_group(graft_device& /*device*/, void* name) {
  const std::string text =
      "/graft-simnpu-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
  const int descriptor = shm_open(text.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  if (descriptor < 0)
    throw Failure{GRAFT_FAILED, std::string("no shared memory: ") + std::strerror(errno)};
  close(descriptor);
  std::memcpy(name, text.c_str(), text.size() + 1);
}

void takes_collective(graft_device& device, const graft_collective* work) {
  if (!device.options.collectives) throw Failure{GRAFT_REFUSED, "simnpu.collectives is off"};
  check_type(work->dtype);
  if (work->kind > GRAFT_RECEIVE || (reduces(*work) && combiner(work->dtype) == nullptr))
    throw Failure{GRAFT_REFUSED, "its links reduce only f32, i32 and i64"};
}

}  // namespace graft::simnpu

graft_group::graft_group(graft_device& device, const graft_membership& membership)
    : device_(device),
      name_(static_cast<const char*>(membership.name)),
      size_(membership.rank_count),
      self_(membership.self) {
  const int descriptor = shm_open(name_.c_str(), O_RDWR, 0);
  void* shared = MAP_FAILED;
  if (descriptor >= 0 &&
      posix_fallocate(descriptor, 0, static_cast<off_t>(size_ * sizeof(Mailbox))) == 0)
    shared =
        mmap(nullptr, size_ * sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (descriptor >= 0) close(descriptor);
  if (shared == MAP_FAILED)
    throw Failure{GRAFT_FAILED,
                  "its links need memory that the ranks share; try: simnpu.collectives=off"};
  boxes_ = static_cast<Mailbox*>(shared);
  if (++boxes_[0].joined == size_) shm_unlink(name_.c_str());
}

graft_group::~graft_group() {
  if (boxes_[0].joined < size_) shm_unlink(name_.c_str());
  munmap(boxes_, size_ * sizeof(Mailbox));
}

void graft_group::start(graft_stream* stream, const graft_collective& work) {
  require(work.count > 0, "a collective has no elements");
  require(!reduces(work) || combiner(work.dtype) != nullptr, "a refused collective is started");
  const uint64_t bytes = work.count * Array{work.dtype}.element_bytes();
  const bool reads_parts = work.kind == GRAFT_REDUCE_SCATTER || work.kind == GRAFT_ALL_TO_ALL;
  const bool writes_parts = work.kind == GRAFT_ALL_GATHER || work.kind == GRAFT_ALL_TO_ALL;
  const Turn turn = device_.streams.take_turn(stream);
  const auto use = [&](Access access, graft_buffer buffer, bool has_parts) {
    return device_.memory.use(turn, access, buffer, bytes * (has_parts ? size_ : 1));
  };
  const std::byte* from =
      work.kind == GRAFT_RECEIVE ? nullptr : use(Access::read, work.from, reads_parts);
  std::byte* to = work.kind == GRAFT_SEND ? nullptr : use(Access::write, work.to, writes_parts);
  device_.streams.submit(turn, [=, this] { carry_out(work, from, to); });
}

void graft_group::carry_out(const graft_collective& work, const std::byte* from, std::byte* to) {
  const bool is_pair = work.kind == GRAFT_SEND || work.kind == GRAFT_RECEIVE;
  const bool has_parts = work.kind == GRAFT_REDUCE_SCATTER || work.kind == GRAFT_ALL_TO_ALL;
  const size_t root = work.kind == GRAFT_SEND ? self_ : work.root, parts = has_parts ? size_ : 1;
  const size_t bytes = work.count * Array{work.dtype}.element_bytes();
  const size_t piece = sizeof(Mailbox::bytes) / parts / sizeof(double) * sizeof(double);
  const size_t heard = reduces(work) && device_.faults.strike("lost_term") ? size_ - 1 : size_;
  Mailbox& own = boxes_[self_];
  own.label = {is_pair ? GRAFT_SEND : work.kind, work.reduction, work.dtype, work.count, root};
  for (size_t done = 0; done < bytes; done += piece) {
    const size_t length = std::min(piece, bytes - done);
    for (size_t i = 0; i < parts && from != nullptr; ++i)
      std::memcpy(&own.bytes[i * piece], from + i * bytes + done, length);
    meet();
    check_agreement();
    for (size_t rank = 0; rank < heard && to != nullptr; ++rank) {
      const std::byte* posted = &boxes_[rank].bytes[has_parts ? self_ * piece : 0];
      if (work.kind == GRAFT_REDUCE && self_ != root) {
        poison(to + done, length);
      } else if (reduces(work) && rank > 0) {
        combiner(work.dtype)(work.reduction, to + done, posted, length);
      } else if (work.kind == GRAFT_ALL_GATHER || work.kind == GRAFT_ALL_TO_ALL) {
        std::memcpy(to + rank * bytes + done, posted, length);
      } else if (reduces(work) || rank == root) {
        std::memcpy(to + done, posted, length);
      }
    }
    meet();
  }
}

void graft_group::meet() {
  const uint64_t meeting = ++boxes_[self_].meetings;
  for (size_t rank = 0; rank < size_; ++rank)
    for (int tries = 0; boxes_[rank].meetings < meeting; tries = std::min(tries + 1, 100)) {
      device_.streams.check();  // It throws once the work is cancelled.
      std::this_thread::sleep_for(std::chrono::microseconds(20 * tries));
    }
}

void graft_group::check_agreement() const {
  for (size_t rank = 0; rank < size_; ++rank)
    if (boxes_[rank].label != boxes_[self_].label)
      throw Failure{GRAFT_FAILED, "the ranks of a group have started different collectives"};
}
