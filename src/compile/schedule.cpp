#include "compile/schedule.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace graft {
namespace {

class Scheduler {
 public:
  Scheduler(Program& program, const Fusion& fusion) : program_(program), fusion_(fusion) {
    const Values& inputs = program.graph.inputs();
    for (size_t port = 0; port < inputs.size(); ++port)
      create(inputs[port], {Slot::Kind::input, nullptr, inputs[port].type().bytes(), port});
  }

  void add_kernel(Step step) {
    Device* space = step.provider->device.space();
    for (const Value input : step.region.inputs) step.slots.push_back(find(input, space));
    for (const Value output : step.region.outputs)
      step.slots.push_back(create(output, {Slot::Kind::temporary, space, output.type().bytes()}));
    if (const Recipe& recipe = step.recipe; recipe.scratch_bytes > 0)
      step.scratch = add({Slot::Kind::temporary, space, recipe.scratch_bytes * recipe.workers});
    if (!step.recipe.checked.empty())
      step.status = add({Slot::Kind::temporary, space, sizeof(Status)});
    program_.steps.push_back(std::move(step));
  }

  /// A kernel writes straight into an output if it can. Outputs never share their bytes.
  void add_output(size_t port) {
    const Value value = program_.graph.outputs[port].value;
    const Slot wanted{Slot::Kind::output, nullptr, value.type().bytes(), port};
    const int from = find(value, nullptr);
    Slot& slot = program_.slots[from];
    if (slot.kind == Slot::Kind::temporary && slot.bytes == wanted.bytes) {
      slot = wanted;
    } else {
      copy(from, add(wanted));
    }
  }

 private:
  int add(Slot slot) {
    program_.slots.push_back(std::move(slot));
    return static_cast<int>(program_.slots.size()) - 1;
  }

  int create(Value value, Slot slot) {
    return copies_[value.id()].emplace_back(add(std::move(slot)));
  }

  int copy(int from, int to) {
    program_.steps.push_back({{from, to}, program_.slots[to].bytes});
    return to;
  }

  /// The slot that holds `value` in this memory, once it has been brought there.
  int find(Value value, Device* space) {
    value = fusion_.owner(value);
    for (const int slot : copies_[value.id()])
      if (program_.slots[slot].space == space) return slot;
    const Size bytes = value.type().bytes();
    if (fusion_.known[value.id()] == Known::ahead)
      return create(value,
                    {.kind = Slot::Kind::weight, .space = space, .bytes = bytes, .value = value});
    if (copies_[value.id()].empty())
      throw failure("'{}' is a {}, which a session cannot supply", leaf_name(value),
                    value->op->name);
    const int from = space != nullptr ? find(value, nullptr) : copies_[value.id()].front();
    return copy(from, create(value, {Slot::Kind::temporary, space, bytes}));
  }

  Program& program_;
  const Fusion& fusion_;
  std::map<int, std::vector<int>> copies_;
};

}  // namespace

void schedule(Program& program, const Fusion& fusion, std::vector<Step> kernels) {
  Scheduler scheduler(program, fusion);
  for (Step& step : kernels) scheduler.add_kernel(std::move(step));
  for (size_t port = 0; port < program.graph.outputs.size(); ++port) scheduler.add_output(port);
}

}  // namespace graft
