// The table of a `.graft` file, as a stream of numbers and texts. `fields` lists what a struct
// holds, for writing and reading alike. The order of the fields, and of every enumeration among
// them, is part of the format.
#pragma once

#include <concepts>

#include "runtime/runner.h"
#include "runtime/stored/container.h"

namespace graft::stored {

template <class T, class U>
concept Is = std::same_as<std::remove_const_t<T>, U>;

/// A provider that the file's kernels are for.
struct Maker {
  std::string device, provider;
  std::vector<std::string> needs;
};

struct Image {
  size_t maker = 0;
  Blob blob{};
};

/// All that comes before the stages.
struct Contents {
  std::string plugin;
  std::string sizes;  ///< What it was compiled for, in words.
  std::vector<Port> inputs, outputs;
  std::vector<Maker> makers;
  std::vector<Image> images;
  std::vector<Origin> origins;
};

// clang-format off
void fields(auto& io, Is<Blob> auto& x)       { io(x.offset, x.size); }
void fields(auto& io, Is<Maker> auto& x)      { io(x.device, x.provider, x.needs); }
void fields(auto& io, Is<Image> auto& x)      { io(x.maker, x.blob); }
void fields(auto& io, Is<Contents> auto& x)   { io(x.plugin, x.sizes, x.inputs, x.outputs, x.makers, x.images, x.origins); }
void fields(auto& io, Is<Origin> auto& x)     { io(x.op, x.name); }
void fields(auto& io, Is<Port::Axis> auto& x) { io(x.size, x.name); }
void fields(auto& io, Is<Port> auto& x)       { io(x.name, x.dtype, x.ranked, x.shape, x.complex, x.assigned); }
void fields(auto& io, Is<Guard> auto& x)      { io(x.size, x.test); }
void fields(auto& io, Is<Type> auto& x)       { io(x.dtype, x.shape, x.layout); }
void fields(auto& io, Is<Layout::Block> auto& x) { io(x.axis, x.size); }
void fields(auto& io, Is<Output> auto& x)     { io(x.name, x.value, x.overwrites); }
void fields(auto& io, Is<Region> auto& x)     { io(x.nodes, x.inputs, x.outputs, x.weights, x.anchor, x.in_place); }
void fields(auto& io, Is<Recipe> auto& x)     { io(x.tasks, x.scratch_bytes, x.workers, x.checked, x.group_size, x.symbols); }
void fields(auto& io, Is<Slot> auto& x)       { io(x.kind, x.space, x.bytes, x.port, x.value); }
void fields(auto& io, Is<Passage> auto& x)    { io(x.slot, x.steps, x.host_reads, x.input, x.donor); }
void fields(auto& io, Is<Fallback> auto& x)   { io(x.node, x.op, x.device, x.reason, x.exile); }
void fields(auto& io, Is<Entry::Slot> auto& x)  { io(x.role, x.port); }
void fields(auto& io, Is<Entry> auto& x)      { io(x.state.position, x.slots, x.hash); }
void fields(auto& io, Is<Exit::Source> auto& x) { io(x.kind, x.index, x.constant, x.elements); }
void fields(auto& io, Is<HostCall> auto& x)   { io(x.function, x.attributes, x.origin); }
void fields(auto& io, Is<Exit> auto& x)       { io(x.next, x.slots, x.symbols, x.call, x.arguments, x.read_by_host); }
void fields(auto& io, Is<Stage> auto& x)      { io(x.form, x.entry, x.inputs, x.exit); }
// clang-format on

/// But for its provider and its kernel.
void fields(auto& io, Is<Step> auto& x) {
  io(x.slots, x.bytes, x.region, x.recipe, x.reason, x.scratch, x.status, x.status_offset, x.lane,
     x.waits, x.is_awaited);
  for (auto& count : x.ended) io(count);
}

/// But for its nodes, and what `Step` leaves out.
void fields(auto& io, Is<Program> auto& x) {
  io(x.graph.outputs, x.slots, x.steps, x.commitment, x.arrivals, x.departures, x.host_statuses,
     x.device_statuses, x.fallbacks);
}

}  // namespace graft::stored
