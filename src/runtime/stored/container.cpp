#include "runtime/stored/container.h"

#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "base/tensor.h"

namespace graft::stored {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t header_bytes = 64, piece_bytes = 4 << 20;

struct Trailer {
  uint64_t table, size, checksum;
};

template <class T>
std::string_view raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

uint64_t checksum_of(std::string_view bytes, int threads) {
  std::vector<uint64_t> hashes((bytes.size() + piece_bytes - 1) / piece_bytes);
  parallel_for(hashes.size(), threads, [&](size_t i) {
    hashes[i] = hash_bytes(bytes.substr(i * piece_bytes, piece_bytes));
  });
  uint64_t checksum = 0;
  for (const uint64_t hash : hashes) checksum = hash_mix(checksum, hash);
  return checksum;
}

}  // namespace

Error damaged() {
  return bad_input("it is damaged: it does not hold what a compiled model does")
      .remedy("compile it again");
}

Packer::Packer(const Sink& sink) : sink_(sink) {
  append(signature);
  append(raw(format_version));
}

void Packer::flush() {
  if (!piece_.empty()) checksum_ = hash_mix(checksum_, hash_bytes(piece_));
  sink_(piece_);
  piece_.clear();
}

void Packer::append(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, piece_bytes - piece_.size());
    piece_ += part;
    bytes.remove_prefix(part.size());
    if (piece_.size() == piece_bytes) flush();
  }
}

Blob Packer::add(std::string_view bytes) {
  append(std::string(-size_ % alignment, 0));
  const Blob blob{size_, bytes.size()};
  append(bytes);
  return blob;
}

void Packer::finish(std::string_view table) {
  append(raw(add(table).offset));
  append(raw(size_ + 2 * sizeof(uint64_t)));
  flush();
  sink_(raw(checksum_));
}

Container::Container(std::shared_ptr<const FileBytes> file, int threads) : file_(std::move(file)) {
  const std::string_view all = file_->bytes();
  const Error cut =
      bad_input("it is cut short, or has been added to").remedy("copy or compile it again");
  if (all.size() < header_bytes + sizeof(Trailer)) throw Error(cut);
  if (!all.starts_with(signature))
    throw bad_input("it is not a compiled model").remedy("make one with `graft compile`");
  uint32_t version = 0;
  std::memcpy(&version, &all[signature.size()], sizeof version);
  if (version != format_version)
    throw bad_input("it has version {} of the format, and this graft reads version {}", version,
                    format_version)
        .remedy("upgrade graft, or compile it again");
  Trailer trailer{};
  std::memcpy(&trailer, &all[all.size() - sizeof trailer], sizeof trailer);
  if (trailer.size != all.size()) throw Error(cut);
  if (trailer.checksum != checksum_of(all.substr(0, all.size() - sizeof trailer.checksum), threads))
    throw bad_input("it has been altered: its checksum is wrong")
        .remedy("copy or compile it again");
  table_ = bytes({trailer.table, all.size() - sizeof trailer - trailer.table});
}

std::string_view Container::bytes(Blob blob) const {
  const std::string_view all = file_->bytes();
  if (blob.offset > all.size() || blob.size > all.size() - blob.offset) throw damaged();
  return all.substr(blob.offset, blob.size);
}

Tensor Container::tensor(Blob blob, DType dtype, Ints shape) const {
  const Tensor inside(dtype, std::move(shape), bytes(blob).data(), file_);
  if (inside.bytes() != blob.size) throw damaged();
  return reinterpret_cast<uintptr_t>(inside.data()) % alignment == 0 ? inside : cloned(inside);
}

}  // namespace graft::stored
