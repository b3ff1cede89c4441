// The driver: contexts, memory, streams, events and graphs.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <utility>

#include "model.h"

using namespace graft::cuda;

namespace nvidia {
namespace {

constexpr size_t memory_bytes = size_t{16} << 30;

struct Event {
  std::shared_ptr<Stream> stream;
  size_t position = 0;
  int queries = 0;
};

template <class Thing>
struct Registry : std::map<Handle, std::shared_ptr<Thing>> {
  int add(Handle* handle, std::shared_ptr<Thing> thing) {
    (*this)[*handle = thing.get()] = thing;
    return 0;
  }
  const std::shared_ptr<Thing>& get(Handle handle) const {
    require(this->contains(handle), "a handle is destroyed, or of another context");
    return this->at(handle);
  }
  int remove(Handle handle) { return get(handle), this->erase(handle), 0; }
};

using Ranges = std::map<Address, size_t>;

struct Context {
  int users = 0;
  Ranges memory, pinned;
  Registry<Stream> streams;
  Registry<Event> events;
  Registry<Module> modules;
  Registry<std::vector<Work>> graphs, replays;
};

// They outlive whatever closes a device at exit.
Context* const contexts = new Context[2];
std::recursive_mutex& everything = *new std::recursive_mutex;
thread_local Context* current = nullptr;
bool is_initialised = false;

Address address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool holds(const Ranges& ranges, Address start, size_t bytes) {
  auto after = ranges.upper_bound(start);
  return after != ranges.begin() && (--after, start + bytes <= after->first + after->second);
}

void require_unused(Address start, size_t bytes) {
  for (const auto& [handle, stream] : current->streams)
    for (const Work& work : stream->pending)
      for (const Address used : work.uses)
        require(used < start || used >= start + bytes, "unfinished work uses what is freed");
}

int allocate(Ranges& ranges, void** start, size_t bytes) {
  require(bytes > 0, "an allocation is empty");
  if (bytes > memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(*start, 0xff, std::min<size_t>(bytes, 1 << 20));
  ranges[address(*start)] = bytes;
  return 0;
}

int release(Ranges& ranges, Address start) {
  require(ranges.contains(start), "what is freed was not allocated in this context");
  require_unused(start, ranges[start]);
  munmap(std::bit_cast<void*>(start), ranges[start]);
  ranges.erase(start);
  return 0;
}

int copy(void* to, const void* from, const void* on_host, size_t bytes, Handle handle) {
  const Call call;
  check_on_device(on_host == to ? from : to, bytes);
  Stream& stream = stream_of(handle);
  stream.add({[=] { std::memcpy(to, from, bytes); }, {address(to), address(from)}});
  if (!holds(current->pinned, address(on_host), bytes)) note("pageable copy");
  return 0;
}

}  // namespace

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "the driver's contract is broken: %s\n", otherwise);
  std::abort();
}

void note(const char* call) {
  if (const char* path = std::getenv("DOUBLE_CALLS"))
    std::ofstream(path, std::ios::app) << call << '\n';
}

void Stream::add(Work work) {
  captured ? captured->push_back(std::move(work)) : pending.push_back(std::move(work));
}

void Stream::advance(size_t count) {
  for (; done < count && !pending.empty(); ++done, pending.pop_front()) pending.front().run();
}

Call::Call() : lock(everything) {
  require(current != nullptr && current->users > 0, "no context is current");
}

Stream& stream_of(Handle handle) { return *current->streams.get(handle); }

void check_on_device(const void* start, size_t bytes) {
  require(holds(current->memory, address(start), bytes),
          "an address is not in this context's memory");
}

}  // namespace nvidia

using namespace nvidia;

int cuInit(unsigned flags) { return is_initialised = true, static_cast<int>(flags); }
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuGetErrorName(int /*error*/, const char** name) { return *name = "CUDA_ERROR", 0; }
int cuDeviceGetCount(int* count) { return require(is_initialised, "no cuInit"), *count = 2, 0; }
int cuDeviceGet(int* device, int index) {
  return require(is_initialised, "no cuInit"), *device = index, 0;
}
int cuDeviceGetName(char* name, int room, int /*device*/) {
  return std::snprintf(name, room, "A test double"), 0;
}
int cuDeviceGetAttribute(int* value, int name, int /*device*/) {
  *value = name == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? 108
           : name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8
                                                                  : 0;
  return 0;
}

int cuDevicePrimaryCtxRetain(Handle* context, int device) {
  const std::lock_guard lock(everything);
  return ++contexts[device].users, *context = &contexts[device], 0;
}
int cuDevicePrimaryCtxRelease_v2(int device) {
  const std::lock_guard lock(everything);
  Context& c = contexts[device];
  require(c.users-- > 0, "a context is released twice");
  require(c.users > 0 || c.memory.size() + c.pinned.size() + c.streams.size() + c.events.size() +
                                 c.modules.size() + c.graphs.size() + c.replays.size() ==
                             0,
          "something leaks with its context");
  return 0;
}
int cuCtxPushCurrent_v2(Handle context) {
  require(current == nullptr, "a context was left current");
  return current = static_cast<Context*>(context), 0;
}
int cuCtxPopCurrent_v2(Handle* /*former*/) {
  return require(current != nullptr, "no context to pop"), current = nullptr, 0;
}

int cuMemAlloc_v2(Address* start, size_t bytes) {
  const Call call;
  void* pointer = nullptr;
  const int error = allocate(current->memory, &pointer, bytes);
  return *start = address(pointer), error;
}
int cuMemFree_v2(Address start) { return Call(), release(current->memory, start); }
int cuMemHostAlloc(void** start, size_t bytes, unsigned /*flags*/) {
  return Call(), allocate(current->pinned, start, bytes);
}
int cuMemFreeHost(void* start) { return Call(), release(current->pinned, address(start)); }
int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Handle stream) {
  return copy(std::bit_cast<void*>(to), from, from, bytes, stream);
}
int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Handle stream) {
  return copy(to, std::bit_cast<void*>(from), to, bytes, stream);
}
int cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, Handle stream) {
  const Call call;
  check_on_device(std::bit_cast<void*>(to), bytes);
  return stream_of(stream).add({[=] { std::memset(std::bit_cast<void*>(to), byte, bytes); }, {to}}),
         0;
}
int cuPointerGetAttribute(void* ordinal, int /*name*/, Address start) {
  const Call call;
  for (const int device : {0, 1})
    if (holds(contexts[device].memory, start, 1)) return *static_cast<int*>(ordinal) = device, 0;
  return 1;
}

int cuStreamCreate(Handle* stream, unsigned flags) {
  require(flags == CU_STREAM_NON_BLOCKING, "a stream would wait for the default one");
  return Call(), current->streams.add(stream, std::make_shared<Stream>());
}
int cuStreamDestroy_v2(Handle stream) {
  return Call(), stream_of(stream).advance(), current->streams.remove(stream);
}
int cuStreamSynchronize(Handle stream) {
  const Call call;
  if (stream == nullptr) return 0;
  require(!stream_of(stream).captured, "a stream is synchronised during capture");
  return stream_of(stream).advance(), 0;
}
int cuStreamWaitEvent(Handle stream, Handle handle, unsigned /*flags*/) {
  const Call call;
  require(!stream_of(stream).captured, "a capture waits for work outside it");
  const Event event = *current->events.get(handle);
  return stream_of(stream).add({[event] { event.stream->advance(event.position); }}), 0;
}

int cuEventCreate(Handle* event, unsigned /*flags*/) {
  return Call(), current->events.add(event, std::make_shared<Event>());
}
int cuEventDestroy_v2(Handle event) { return Call(), current->events.remove(event); }
int cuEventRecord(Handle event, Handle handle) {
  const Call call;
  const std::shared_ptr<Stream>& stream = current->streams.get(handle);
  require(!stream->captured, "an event is recorded during capture");
  return *current->events.get(event) = {stream, stream->done + stream->pending.size()}, 0;
}
int cuEventSynchronize(Handle handle) {
  const Call call;
  const Event& event = *current->events.get(handle);
  return event.stream->advance(event.position), 0;
}
int cuEventQuery(Handle handle) {
  const Call call;
  Event& event = *current->events.get(handle);
  // Whoever polls sees the work end at last.
  if (++event.queries > 2) event.stream->advance(event.position);
  return event.stream->done >= event.position ? 0 : CUDA_ERROR_NOT_READY;
}

int cuModuleLoadData(Handle* module, const void* image) {
  return Call(), current->modules.add(module, std::make_shared<Module>(image));
}
int cuModuleUnload(Handle module) {
  const Call call;
  require_unused(address(module), 1);
  for (const auto& [handle, replay] : current->replays)
    for (const Work& work : *replay)
      require(std::ranges::count(work.uses, address(module)) == 0, "a graph outlives its kernel");
  return current->modules.remove(module);
}
int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return Call(), *function = current->modules.get(module).get(), std::strcmp(name, "graft_main");
}
int cuLaunchKernel(Handle function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                   Handle stream, void** places, void** extra) {
  const Call call;
  require(blocks > 0 && threads > 0 && threads <= 1024, "a launch has a bad size");
  require(blocks_y * blocks_z * threads_y * threads_z == 1 && shared == 0 && extra == nullptr,
          "the double has no such launch");
  const Module* module = current->modules.get(function).get();
  std::vector<Address> arguments(module->arity());
  require(arguments.size() * 8 <= 4096, "a kernel has too many parameters");
  for (size_t i = 0; i < arguments.size(); ++i) std::memcpy(&arguments[i], places[i], 8);
  Work work{[=] { module->run(blocks, threads, arguments); }, arguments};
  work.uses.push_back(address(function));
  note("cuLaunchKernel");
  return stream_of(stream).add(std::move(work)), 0;
}

int cuStreamBeginCapture_v2(Handle stream, int /*mode*/) {
  const Call call;
  require(!stream_of(stream).captured, "a capture begins twice");
  return stream_of(stream).captured.emplace(), 0;
}
int cuStreamEndCapture(Handle stream, Handle* graph) {
  const Call call;
  const std::optional<std::vector<Work>> captured = std::exchange(stream_of(stream).captured, {});
  return captured ? current->graphs.add(graph, std::make_shared<std::vector<Work>>(*captured)) : 1;
}
int cuGraphInstantiateWithFlags(Handle* replay, Handle graph, unsigned long long /*flags*/) {
  return Call(), current->replays.add(
                     replay, std::make_shared<std::vector<Work>>(*current->graphs.get(graph)));
}
int cuGraphDestroy(Handle graph) { return Call(), current->graphs.remove(graph); }
int cuGraphExecDestroy(Handle replay) { return Call(), current->replays.remove(replay); }
int cuGraphLaunch(Handle replay, Handle stream) {
  const Call call;
  for (const Work& work : *current->replays.get(replay)) stream_of(stream).add(work);
  return note("cuGraphLaunch"), 0;
}
