#include "device/reference.h"

#include <algorithm>

#include "base/error.h"
#include "ops/evaluate.h"

namespace graft {
namespace {

class Evaluation final : public Kernel {
 public:
  void launch(const Region& region, const graft_launch& launch) const override {
    const Node& node = *region.anchor;
    const std::span symbols(launch.symbols, launch.symbol_count);
    auto tensor = [&](Value value, const Values& among, size_t first) {
      const graft_buffer& buffer =
          launch.buffers[first + (std::ranges::find(among, value) - among.begin())];
      return Tensor(value.dtype(), evaluate(value.type().stored_shape(), symbols),
                    reinterpret_cast<char*>(buffer.memory) + buffer.offset);
    };
    std::vector<Tensor> operands;
    std::vector<Tensor> results;
    for (const Value value : node.operands) operands.push_back(tensor(value, region.inputs, 0));
    for (const Value value : node.results())
      results.push_back(tensor(value, region.outputs, region.inputs.size()));
    evaluate(node, symbols, operands, results);
  }
};

class Reference final : public Provider {
 public:
  explicit Reference(Device& device) : Provider(device, "reference", GRAFT_LIBRARY) {}

  Answer supports(const Region& region) const override {
    if (region.anchor->op->evaluate == nullptr) return Refusal{"it is not a primitive"};
    return Offer();
  }
  std::shared_ptr<const Kernel> prepare(const Region&, const Recipe&, KernelCache&) const override {
    return std::make_shared<Evaluation>();
  }
};

}  // namespace

const graft_plugin& reference_plugin() {
  static const graft_description description = {
      sizeof description, "plain loops in double precision: slow, and the oracle"};
  // It computes in host memory, so the engine never asks it to allocate or copy.
  static const graft_plugin plugin = {
      .size = sizeof plugin,
      .abi_major = GRAFT_ABI_MAJOR,
      .name = "ref",
      .count = [](int32_t* devices) { return *devices = 1, GRAFT_OK; },
      .open = [](const graft_settings*, graft_device**) { return GRAFT_OK; },
      .close = [](graft_device*) {},
      .describe = [](graft_device*) { return &description; },
      .wrap = [](graft_device*, void* memory) { return static_cast<graft_memory*>(memory); }};
  return plugin;
}

std::unique_ptr<Provider> reference_provider(Device& device) {
  return std::make_unique<Reference>(device);
}

}  // namespace graft
