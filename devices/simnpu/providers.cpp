#include "providers.h"

#include <algorithm>
#include <array>

namespace graft::simnpu {
namespace {

constexpr std::array type_names = {"bool",   "int8",   "int16", "int32", "int64", "uint8", "uint16",
                                   "uint32", "uint64", "fp16",  "bf16",  "fp32",  "fp64"};

constexpr std::array<std::string_view, 6> matrix_work = {
    "matmul", "conv", "widening_matmul", "widening_conv", "attention", "recurrent"};

}  // namespace

bool is_matrix_work(const graft_node& node) { return std::ranges::count(matrix_work, node.op) > 0; }

void check_chip(const graft_region& region) {
  for (const graft_value* value : std::span(region.values, region.value_count))
    check_type(value->dtype);
  for (const graft_node* node : std::span(region.nodes, region.node_count)) {
    if (!is_matrix_work(*node)) continue;
    const graft_dtype dtype = node->operands[0]->dtype;
    // The int16 operands of a widening op are bytes less a zero point.
    const bool has_bytes =
        dtype == GRAFT_I8 || (dtype == GRAFT_I16 && node->results[0]->dtype == GRAFT_I32);
    if (dtype != GRAFT_F16 && !has_bytes)
      throw Failure{GRAFT_REFUSED,
                    std::string("the matrix unit takes fp16 and int8, not ") + type_names[dtype]};
  }
}

void release_kernel(graft_device* device, graft_kernel* kernel) {
  device->enter();
  delete kernel;
}

Launch::Launch(graft_device& device, const graft_kernel& kernel, const graft_launch& launch)
    : device_(device), launch_(launch) {
  if (device.faults.strike("launch"))
    throw Failure{GRAFT_FAILED, "the queue rejects it (an injected fault)"};
  turn_ = device.streams.take_turn(launch.stream);
  read(kernel.code.buffer(), 1);
}

std::byte* Launch::read(graft_buffer buffer, uint64_t bytes) {
  return device_.memory.use(turn_, Access::read, buffer, bytes);
}

std::byte* Launch::write(graft_buffer buffer, uint64_t bytes) {
  return device_.memory.use(turn_, Access::write, buffer, bytes);
}

int64_t* Launch::status() {
  if (launch_.status.memory == nullptr) return nullptr;
  return reinterpret_cast<int64_t*>(write(launch_.status, 3 * sizeof(int64_t)));
}

void Launch::submit(std::function<void()> work) {
  if (device_.faults.strike("kernel_hang")) work = [&streams = device_.streams] { streams.hang(); };
  if (device_.faults.strike("loss"))
    work = [] { throw Failure{GRAFT_FAILED, "it fell off the bus (an injected fault)"}; };
  device_.streams.submit(turn_, std::move(work));
}

}  // namespace graft::simnpu
