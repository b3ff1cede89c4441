// Allocation and copies, called directly, with no allocator of the engine's in between.
#include <algorithm>
#include <future>

#include "base/error.h"
#include "base/parallel.h"
#include "device/guarded.h"
#include "inspect/conform/cases.h"
#include "inspect/conform/leaks.h"
#include "inspect/conform/numbers.h"
#include "inspect/conform/worker.h"

namespace graft::conform {
namespace {

using Bytes = std::vector<std::byte>;

Bytes noise(size_t count, uint64_t seed) {
  Bytes bytes(count);
  fill_with_noise(bytes, seed);
  return bytes;
}

/// An allocation, and what it should hold.
class Block {
 public:
  Block(const Device& device, size_t bytes, uint64_t seed) : device_(&device), mirror_(bytes) {
    graft_memory* memory = nullptr;
    device.driver()->check(device.driver()->call(device.calls().allocate, bytes, &memory),
                           sformat("allocate {} bytes", bytes));
    memory_ = device.own(memory);
    write(0, bytes, seed);
  }

  graft_memory* memory() const { return static_cast<graft_memory*>(memory_.get()); }

  /// The source lies at an odd address, and is spoilt as soon as the call returns.
  void write(size_t offset, size_t count, uint64_t seed) {
    Bytes source = noise(count + 1, seed);
    std::ranges::copy(std::span(source).subspan(1), &mirror_[offset]);
    device_->upload(nullptr, {memory(), offset}, &source[1], count);
    fill_with_noise(source, ~seed);
  }

  void check(size_t offset, size_t count, std::string_view when) const {
    constexpr size_t margin = 65;
    const Bytes before = noise(count + 2 * margin, 0);
    Bytes found = before;
    device_->download(nullptr, &found[margin], {memory(), offset}, count);
    for (size_t i = 0; i < found.size(); ++i) {
      const bool is_inside = i >= margin && i < margin + count;
      if (!is_inside && found[i] != before[i])
        throw failure("a download of {} bytes wrote outside its destination", count);
      if (is_inside && found[i] != mirror_[offset + i - margin])
        throw failure("byte {} of an allocation of {} is not what was uploaded, {}",
                      offset + i - margin, mirror_.size(), when);
    }
  }
  void check(std::string_view when) const { check(0, mirror_.size(), when); }

 private:
  const Device* device_;
  Allocator::Memory memory_;
  Bytes mirror_;
};

Verdict sizes(Bench& bench) {
  for (const size_t bytes : {1, 3, 63, 64, 65, 4096, 4097, (1 << 20) + 3, 8 << 20}) {
    announce(sformat("allocating, copying and freeing {} bytes", bytes));
    Block(*bench.device, bytes, bytes).check("straight after the upload");
  }
  return {};
}

Verdict offsets(Bench& bench) {
  Block block(*bench.device, 70'001, 0);
  for (const size_t offset : {64, 192, 4096, 65'600})
    for (const size_t count : {1, 31, 64, 4401}) {
      announce(sformat("copying {} bytes at the offset {}", count, offset));
      block.write(offset, count, offset + count);
      block.check(sformat("after an upload of {} bytes to the offset {}", count, offset));
      block.check(offset, count, sformat("in a download from the offset {}", offset));
    }
  return {};
}

void shuffle_blocks(const Device& device, size_t count, uint64_t seed) {
  auto block = [&] { return ++seed, Block(device, 1 + seed * 2'654'435'761 % 9001, seed); };
  std::vector<Block> blocks;
  while (blocks.size() < count) blocks.push_back(block());
  for (const size_t step : {2, 3})
    for (size_t i = 0; i < count; i += step) blocks[i] = block();
  for (const Block& each : blocks) each.check("once others were filled: allocations overlap");
}

Verdict overlap(Bench& bench) {
  announce("allocating and freeing many blocks");
  shuffle_blocks(*bench.device, 200, 0);
  return {};
}

Verdict out_of_memory(Bench& bench) {
  const Device& device = *bench.device;
  const Block held(device, 1000, 0);
  // The second wraps around to a small size in 32 bits.
  for (const uint64_t bytes : {uint64_t{1} << 62, (uint64_t{1} << 52) + 64}) {
    announce(sformat("allocating {} bytes, which it should refuse", bytes));
    graft_memory* memory = nullptr;
    const graft_status status = device.driver()->call(device.calls().allocate, bytes, &memory);
    if (status == GRAFT_OK) throw failure("`allocate` claims to have found {} bytes", bytes);
    if (status != GRAFT_OUT_OF_MEMORY)
      throw failure("`allocate` of {} bytes fails with '{}', but not as GRAFT_OUT_OF_MEMORY", bytes,
                    last_plugin_message())
          .remedy("that status lets the engine free its cache and try again");
  }
  held.check("after a failed allocation");
  Block(device, 1000, 1).check("after a failed allocation");
  return {};
}

Verdict counted(Bench& bench) {
  const Device& device = *bench.device;
  if (device.calls().bytes_in_use == nullptr) return unsupported("it has no `bytes_in_use`");
  constexpr int64_t bytes = 16 << 20;
  const int64_t before = bytes_in_use(device);
  const Block block(device, bytes, 0);
  if (bytes_in_use(device) < std::max(bytes, before))
    throw failure("`bytes_in_use` went from {} to {} over an allocation of {}", before,
                  bytes_in_use(device), bytes);
  return {};
}

Verdict leak(Bench& bench) {
  for (const size_t bytes : {100, 1 << 18})
    check_for_leak(*bench.device, sformat("`allocate` and `free` of {} bytes", bytes), 4,
                   [&] { Block(*bench.device, bytes, 0).check("straight after the upload"); });
  return {};
}

Verdict threads(Bench& bench) {
  announce("allocating and copying on many threads at once");
  parallel_for(16, 8, [&](size_t i) { shuffle_blocks(*bench.device, 30, i << 16); });
  announce("using and freeing memory that another thread allocated");
  std::async(std::launch::async, [&] { return Block(*bench.device, 1000, 0); })
      .get()
      .check("by a thread that has ended");
  return {};
}

Verdict opened_twice(Bench& bench) {
  const Driver& driver = *bench.device->driver();
  const Block block(*bench.device, 5000, 0);
  check_for_leak(*bench.device, "`open` and `close`", 2, [&] {
    const Device again(driver.plugin, driver.index, bench.settings);
    Block(again, 5000, 1).check("on the same device, opened again");
  });
  block.check("once the same device was opened and closed again");
  return {};
}

Verdict dlpack(Bench& bench) {
  const Device& device = *bench.device;
  const graft_plugin& calls = device.calls();
  if (calls.export_memory == nullptr || calls.import_memory == nullptr)
    return unsupported("it has no `export_memory` and `import_memory`");
  announce("exporting and importing memory");
  const Block block(device, 1000, 0);
  graft_memory* imported = device.driver()->call(
      calls.import_memory, device.driver()->call(calls.export_memory, block.memory()));
  if (imported == nullptr) throw failure("`import_memory` refuses what `export_memory` gave");
  Bytes direct(1000), indirect(1000);
  device.download(nullptr, direct.data(), {block.memory(), 0}, direct.size());
  device.download(nullptr, indirect.data(), {imported, 0}, indirect.size());
  if (direct != indirect) throw failure("memory that was exported and imported holds other bytes");
  return {};
}

}  // namespace

Cases memory_cases() {
  const std::pair<std::string, Verdict (*)(Bench&)> table[] = {
      {"sizes", sizes},          {"offsets", offsets},
      {"overlap", overlap},      {"out-of-memory", out_of_memory},
      {"bytes-in-use", counted}, {"leak", leak},
      {"threads", threads},      {"opened-twice", opened_twice},
      {"dlpack", dlpack}};
  Cases cases;
  for (const auto& [name, run] : table)
    cases.push_back({"memory/" + name, [run = run](Bench& bench) {
                       return bench.device->calls().allocate != nullptr
                                  ? run(bench)
                                  : unsupported("it has no memory of its own");
                     }});
  return cases;
}

}  // namespace graft::conform
