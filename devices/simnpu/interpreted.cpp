// The `library` and `graph` providers. Both run the interpreter, and differ in their habits.
#include <thread>

#include "program.h"
#include "providers.h"

namespace graft::simnpu {
namespace {

constexpr size_t longest_epilogue = 4;

/// Stands for a vendor's compiler that runs inside the process.
void compile(graft_device& device, const graft_region& region) {
  try {
    check_chip(region);
    Program::check(region);
  } catch (const Failure& refusal) {
    violation("a provider is to prepare what it would refuse: " + refusal.message);
  }
  for (const graft_node* node : std::span(region.nodes, region.node_count)) {
    const std::vector<Layout> wanted = layouts_for(*node);
    for (size_t i = 0; i < wanted.size(); ++i)
      require(
          wanted[i] == Layout::of(i < node->operand_count ? *node->operands[i] : *node->results[0]),
          "a provider is to prepare a layout that it did not ask for");
  }
  if (device.faults.strike("compilation"))
    throw Failure{GRAFT_FAILED, "the compiler gave up (an injected fault)"};
  if (device.faults.strike("compilation_hang")) std::this_thread::sleep_for(std::chrono::hours(1));
}

void supports(graft_device& /*device*/, const graft_region* region, graft_terms* terms) {
  check_chip(*region);
  Program::check(*region);
  const graft_node& node = *region->nodes[0];
  thread_local std::vector<Layout> layouts;
  layouts = layouts_for(node);
  for (size_t i = 0; i < layouts.size(); ++i)
    (i < node.operand_count ? terms->operand_layouts[i] : terms->result_layouts[0]) =
        layouts[i].shown();
  // The generator has no kernel for some of these, and would have them fall apart into int32.
  if (std::string_view(node.op).starts_with("widening_") && node.results[0]->dtype == GRAFT_I32)
    terms->cost = 0.5;
}

namespace library {

void supports(graft_device& device, const graft_region* region, graft_terms* terms) {
  simnpu::supports(device, region, terms);
  const std::span nodes(region->nodes, region->node_count);
  if (nodes.size() == 1) return;
  auto is_pointwise = [](const graft_node* node) {
    return pointwise_ops().contains(node->op) || node->op == std::string_view("copy");
  };
  if (!matrix_ops().contains(nodes[0]->op) || nodes.size() > 1 + longest_epilogue ||
      !std::ranges::all_of(nodes.subspan(1), is_pointwise))
    throw Failure{GRAFT_REFUSED, "only the matrix unit takes an epilogue, of a few pointwise ops"};
}

void prepare(graft_device& device, const graft_region* region, graft_kernel** kernel) {
  compile(device, *region);
  *kernel = new graft_kernel(device);
}

uint64_t padded(uint64_t bytes) {
  return (bytes + GRAFT_ALIGNMENT - 1) / GRAFT_ALIGNMENT * GRAFT_ALIGNMENT;
}

/// Every result is made in the workspace, and the outputs are then copied from there.
uint64_t workspace_for(const Program& program) {
  uint64_t bytes = 0;
  for (const Program::Node& node : program.nodes) bytes += padded(program.bytes(node.result));
  return bytes;
}

void workspace(graft_device& /*device*/, graft_kernel* /*kernel*/, const graft_region* region,
               uint64_t* bytes) {
  *bytes = workspace_for(Program(*region));
}

void launch(graft_device& device, graft_kernel* kernel, const graft_launch* how) {
  require(how->region != nullptr, "a library kernel is launched without its region");
  Program program(*how->region, &device.faults);
  require(how->buffer_count == program.inputs.size() + program.outputs.size(),
          "a launch has more or fewer buffers than its region");
  require(how->scratch_bytes >= workspace_for(program), "the workspace is too small");

  Launch launch(device, *kernel, *how);
  std::vector<Array> arrays = program.arrays;
  const graft_buffer* buffer = how->buffers;
  for (const size_t id : program.inputs)
    arrays[id].data = launch.read(*buffer++, program.bytes(id));
  std::vector<std::byte*> outputs;
  for (const size_t id : program.outputs)
    outputs.push_back(launch.write(*buffer++, program.bytes(id)));
  const uint64_t bytes = how->scratch_bytes;
  std::byte* const scratch = bytes > 0 ? launch.write(how->scratch, bytes) : nullptr;
  std::byte* place = scratch;
  for (const Program::Node& node : program.nodes)
    arrays[node.result].data = std::exchange(place, place + padded(program.bytes(node.result)));

  launch.submit([=, program = std::move(program), status = launch.status(),
                 &overflow = device.overflow] {
    poison(scratch, bytes);
    program.run(arrays, status, overflow);
    for (size_t i = 0; i < outputs.size(); ++i)
      std::copy_n(arrays[program.outputs[i]].data, program.bytes(program.outputs[i]), outputs[i]);
  });
}

}  // namespace library

namespace graph {

struct Subgraph final : graft_kernel {
  Subgraph(graft_device& device, const graft_region& region)
      : graft_kernel(device), program(region, &device.faults) {}

  const Program program;
  std::vector<std::shared_ptr<const Allocation>> weights;  ///< By input. Null for the others.
};

std::shared_ptr<const Allocation> own(graft_device& device, const graft_value& value,
                                      uint64_t bytes) {
  require(value.constant != nullptr || bytes == 0, "a weight comes without its elements");
  const auto* elements = static_cast<const std::byte*>(value.constant);
  const std::lock_guard lock(device.weights_mutex);
  std::shared_ptr<const Allocation> weight = device.weights[value.weight].lock();
  const bool is_new = !weight;
  if (is_new) weight = std::make_shared<Allocation>(device.memory, bytes, "a weight");
  const Turn turn = device.streams.take_turn(nullptr);
  std::byte* held =
      device.memory.use(turn, is_new ? Access::write : Access::read, weight->buffer(), bytes);
  device.streams.submit(turn, [&] {
    if (is_new) std::copy_n(elements, bytes, held);
    require(std::equal(held, held + bytes, elements), "weights with the same number differ");
  });
  device.weights[value.weight] = weight;
  return weight;
}

void prepare(graft_device& device, const graft_region* region, graft_kernel** kernel) {
  compile(device, *region);
  auto subgraph = std::make_unique<Subgraph>(device, *region);
  for (const graft_value* input : std::span(region->inputs, region->input_count))
    subgraph->weights.push_back(
        input->weight != 0 ? own(device, *input, subgraph->program.bytes(input->id)) : nullptr);
  const std::lock_guard lock(device.weights_mutex);
  std::erase_if(device.weights, [](const auto& entry) { return entry.second.expired(); });
  *kernel = subgraph.release();
}

void launch(graft_device& device, graft_kernel* kernel, const graft_launch* how) {
  const auto& subgraph = *static_cast<const Subgraph*>(kernel);
  const Program& program = subgraph.program;
  require(how->region != nullptr && Program(*how->region) == program,
          "a graph is launched with other sizes than it was prepared for");
  require(how->buffer_count == program.inputs.size() + program.outputs.size(),
          "a launch has more or fewer buffers than its region");
  std::vector<Array> arrays = program.arrays;
  std::vector<std::unique_ptr<Allocation>> outputs;
  for (const size_t id : program.outputs)
    outputs.push_back(std::make_unique<Allocation>(device.memory, program.bytes(id), "an output"));

  Launch launch(device, *kernel, *how);
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const auto& weight = subgraph.weights[i];
    require(!weight || how->buffers[i].memory == nullptr, "a provider's own weight has a buffer");
    Array& input = arrays[program.inputs[i]];
    input.data =
        launch.read(weight ? weight->buffer() : how->buffers[i], program.bytes(program.inputs[i]));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(how->buffers[program.inputs.size() + i].memory == nullptr,
            "an output that its provider allocates has a buffer");
    Array& output = arrays[program.outputs[i]];
    output.data = launch.write(outputs[i]->buffer(), program.bytes(program.outputs[i]));
  }
  launch.submit([&program, arrays, status = launch.status(), &overflow = device.overflow] {
    program.run(arrays, status, overflow);
  });
  for (size_t i = 0; i < outputs.size(); ++i) how->allocated[i] = outputs[i]->give_away();
}

}  // namespace graph
}  // namespace

const graft_provider library_provider = {.size = sizeof(graft_provider),
                                         .name = "library",
                                         .kind = GRAFT_LIBRARY,
                                         .supports = slot<library::supports>,
                                         .prepare = slot<library::prepare>,
                                         .launch = slot<library::launch>,
                                         .release = release_kernel,
                                         .habits = GRAFT_TAKES_EPILOGUES,
                                         .workspace = slot<library::workspace>};

const graft_provider graph_provider = {
    .size = sizeof(graft_provider),
    .name = "graph",
    .kind = GRAFT_GRAPH,
    .supports = slot<supports>,
    .prepare = slot<graph::prepare>,
    .launch = slot<graph::launch>,
    .release = release_kernel,
    .habits = GRAFT_STATIC_SHAPES | GRAFT_OWNS_WEIGHTS | GRAFT_ALLOCATES_OUTPUTS};

}  // namespace graft::simnpu
