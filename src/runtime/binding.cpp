#include "runtime/binding.h"

#include <algorithm>

namespace graft {

Binding::Binding(std::shared_ptr<const Program> compiled, Ints values)
    : program(std::move(compiled)), symbols(std::move(values)) {
  for (const Slot& slot : program->slots) slot_bytes.push_back(slot.bytes.evaluate(symbols));
  for (const Step& step : program->steps) {
    StepSizes& sizes = steps.emplace_back();
    if (step.provider == nullptr) {
      sizes.amount = step.bytes.evaluate(symbols);
    } else if (step.is_collective()) {
      sizes.amount = 1;
    } else if (std::ranges::any_of(step.region.outputs, [&](Value output) {
                 return count_of(evaluate(output.shape(), symbols)) > 0;
               })) {
      sizes.amount = step.recipe.tasks.evaluate(symbols);
      sizes.scratch_bytes = step.recipe.scratch_bytes.evaluate(symbols);
      if (!step.provider->needs_view() || step.provider->device.driver()->is_absent) continue;
      sizes.view = std::make_unique<RegionView>(step.region, symbols);
      sizes.scratch_bytes = slot_bytes[step.scratch] = step.kernel->workspace(sizes.view->view);
    }
  }
  memory = plan_memory(*program, slot_bytes);
  for (const Output& output : program->graph.outputs)
    output_shapes.push_back(evaluate(output.value.shape(), symbols));
}

graft_launch Binding::launch_of(size_t step) const {
  const StepSizes& sizes = steps[step];
  return {.size = sizeof(graft_launch),
          .buffer_count = program->steps[step].slots.size(),
          .region = sizes.view ? &sizes.view->view : nullptr,
          .symbol_count = symbols.size(),
          .symbols = symbols.data(),
          .tasks = sizes.amount,
          .scratch_bytes = static_cast<uint64_t>(sizes.scratch_bytes),
          .in_place = program->steps[step].region.in_place.size()};
}

}  // namespace graft
