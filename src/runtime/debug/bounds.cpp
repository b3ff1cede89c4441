#include "runtime/debug/bounds.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "base/error.h"
#include "device/guarded.h"

namespace graft {

void rehearse(const Scene& scene, const std::vector<Tensor>& bytes) try {
  const Step& step = scene.step;
  if (step.provider->has(GRAFT_ALLOCATES_OUTPUTS)) return;
  Device& device = step.provider->device;
  const size_t inputs = step.region.inputs.size();
  std::deque<Guarded> guarded;
  const auto guard = [&](const std::string& role, int64_t size) -> const Guarded& {
    return guarded.emplace_back(device, Space::host, role, size);
  };

  std::vector<graft_buffer> buffers(step.slots.size());
  size_t guarded_inputs = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (step.slots[i] == Step::none) continue;
    const Guarded& buffer =
        guard(i < inputs ? sformat("input {}", i) : sformat("output {}", i - inputs),
              scene.binding.slot_bytes[step.slots[i]]);
    if (i < inputs) std::memcpy(buffer.before().data(), bytes[i].data(), bytes[i].bytes());
    guarded_inputs += i < inputs ? 1 : 0;
    buffers[i] = buffer.address();
  }
  graft_launch launch = scene.binding.launch_of(scene.index);
  launch.buffers = buffers.data();
  if (launch.scratch_bytes > 0)
    launch.scratch = guard("its scratch memory", scene.binding.slot_bytes[step.scratch]).address();
  if (step.status != Step::none) {
    launch.status = guard("its status", sizeof(Status)).address();
    std::ranges::fill(guarded.back().before(), std::byte());
  }

  for (const Guarded& each : guarded) each.send(nullptr);
  const Stream stream(*device.driver());
  launch.stream = stream.handle();
  step.kernel->launch(step.region, launch);
  const Fence end = stream.record();
  if (device.driver()->timeout) end.mark_as_end_of(step.title());
  end.wait();
  for (size_t i = 0; i < guarded.size(); ++i) {
    guarded[i].fetch();
    guarded[i].check_guards();
    if (i < guarded_inputs) guarded[i].check_contents();
  }
} catch (const Error& error) {
  throw error.at(scene.step.title());
}

}  // namespace graft
