#include "compile/schedule.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"

namespace graft {
namespace {

using Kind = Slot::Kind;

class Scheduler {
 public:
  Scheduler(Program& program, const Fusion& fusion)
      : program_(program), fusion_(fusion), staging_(program.device->staging()) {
    program.slots.clear();
    program.steps.clear();
    program.arrivals.clear();
    program.departures.assign(program.graph.outputs.size(), {});
    for (const Value input : program.graph.inputs()) {
      create(input, {Kind::input, Space::host, input.type().bytes(), program.arrivals.size()});
      program.arrivals.emplace_back();
    }
  }

  void run(std::vector<Step> kernels) {
    const int on_host = clear_statuses(kernels, Space::host);
    const int on_device = clear_statuses(kernels, Space::device);
    const auto late = std::ranges::find_if(kernels, [](const Step& step) {
      return !step.region.in_place.empty() && !step.region.anchor->op->is_update;
    });
    const auto add = [&](std::span<Step> steps, bool overwrites) {
      for (Step& step : steps) add_kernel(std::move(step));
      for (size_t port = 0; port < program_.departures.size(); ++port)
        if (static_cast<bool>(program_.graph.outputs[port].overwrites) == overwrites)
          add_output(port);
    };
    add({kernels.begin(), late}, false);
    program_.host_statuses = on_host;
    if (on_device != Step::none) program_.device_statuses = bring(on_device, Space::host);
    program_.commitment = program_.steps.size();
    add({late, kernels.end()}, true);
  }

 private:
  Slot& slot(int id) { return program_.slots[id]; }

  int add(Slot slot) {
    program_.slots.push_back(std::move(slot));
    return static_cast<int>(program_.slots.size()) - 1;
  }

  int create(Value value, Slot slot) {
    slot.value = value;
    return copies_[value.id()].emplace_back(add(std::move(slot)));
  }

  int copy(int from, int to) {
    const Lane lane = slot(to).space == Space::device     ? Lane::upload
                      : slot(from).space == Space::device ? Lane::download
                                                          : Lane::host;
    program_.steps.push_back({.slots = {from, to}, .bytes = slot(to).bytes, .lane = lane});
    return to;
  }

  int copy_to_temporary(int from, Space space) {
    return copy(from, add({Kind::temporary, space, slot(from).bytes, 0, slot(from).value}));
  }

  /// Copies a slot to the device, or from it.
  int bring(int from, Space space) {
    if (space != Space::device) return copy_to_temporary(from, staging_);
    if (slot(from).kind == Kind::temporary) slot(from).space = staging_;
    return copy_to_temporary(
        slot(from).space == staging_ ? from : copy_to_temporary(from, staging_), space);
  }

  /// Notes the steps that `add_steps` adds.
  template <class Add>
  void note_steps(Passage& passage, Add add_steps) {
    const size_t first = program_.steps.size();
    add_steps();
    for (size_t i = first; i < program_.steps.size(); ++i) passage.steps.push_back(i);
  }

  /// The slot that holds `value` in this memory already, or can from the start; otherwise none.
  int look_up(Value value, Space space) {
    for (const int id : copies_[value.id()])
      if ((slot(id).space == Space::device) == (space == Space::device)) return id;
    if (fusion_.known[value.id()] == Known::ahead)
      return create(value, {Kind::weight, space, value.type().bytes()});
    if (copies_[value.id()].empty())
      throw failure("'{}' is a {}, which a session cannot supply", leaf_name(value),
                    value->op->name);
    return Step::none;
  }

  /// The slot that holds `value` in this memory, once it has been brought there.
  int find(Value value, Space space) {
    value = fusion_.owner(value);
    if (const int found = look_up(value, space); found != Step::none) {
      if (slot(found).kind == Kind::input) program_.arrivals[slot(found).port].host_reads = true;
      return found;
    }
    const int from = copies_[value.id()].front();
    Passage passage;
    note_steps(passage, [&] { passage.slot = bring(from, space); });
    if (slot(from).kind == Kind::input) {
      Passage& arrival = program_.arrivals[slot(from).port];
      arrival = {passage.slot, passage.steps, arrival.host_reads};
    }
    return copies_[value.id()].emplace_back(passage.slot);
  }

  /// Gives the kernels in this memory their statuses, in a slot that starts each run zeroed.
  int clear_statuses(std::vector<Step>& kernels, Space space) {
    std::vector<Step*> picking;
    for (Step& step : kernels)
      if (!step.recipe.checked.empty() && step.provider->device.space() == space)
        picking.push_back(&step);
    if (picking.empty()) return Step::none;
    const Tensor zeros(DType::u8, {static_cast<int64_t>(picking.size() * alignment)});
    std::memset(zeros.data(), 0, zeros.bytes());
    const int source =
        add({.kind = Kind::weight,
             .space = Space::host,
             .bytes = zeros.count(),
             .weight = std::make_shared<Buffer>(Buffer{zeros.owner(), zeros.data()})});
    const int cleared =
        space == Space::host ? copy_to_temporary(source, space) : bring(source, space);
    for (size_t i = 0; i < picking.size(); ++i) {
      picking[i]->status = cleared;
      picking[i]->status_offset = i * alignment;
    }
    return cleared;
  }

  void add_kernel(Step step) {
    const Provider& provider = *step.provider;
    const Space space = provider.device.space();
    step.lane = provider.lane();
    for (const Value input : step.region.inputs)
      step.slots.push_back(provider.has(GRAFT_OWNS_WEIGHTS) &&
                                   fusion_.known[input.id()] == Known::ahead
                               ? Step::none
                               : find(input, space));
    const Kind kind = provider.has(GRAFT_ALLOCATES_OUTPUTS) ? Kind::provided : Kind::temporary;
    for (const Value output : step.region.outputs) {
      copies_.erase(output.id());  // The kernel may have run before.
      step.slots.push_back(create(output, {kind, space, output.type().bytes()}));
    }
    for (const auto& [fresh, old] : step.region.in_place) donors_[fresh.id()] = port_of(old);
    if (const Recipe& recipe = step.recipe; recipe.scratch_bytes != 0 || provider.needs_view())
      step.scratch = add({Kind::temporary, space, recipe.scratch_bytes * recipe.workers});
    program_.has_collectives |= step.is_collective();
    program_.steps.push_back(std::move(step));
  }

  /// A kernel on the host writes straight into an output if it can. Outputs never share their
  /// bytes.
  void add_output(size_t port) {
    const Value output = program_.graph.outputs[port].value;
    Passage& passage = program_.departures[port];
    if (output == program_.graph.outputs[port].overwrites)
      return void(passage.donor = passage.input = port_of(output));
    const Value value = fusion_.owner(output);
    const Slot wanted{Kind::output, Space::host, output.type().bytes(), port, output};
    int from = look_up(value, Space::host);
    const int first = copies_[value.id()].front();
    note_steps(passage, [&] {
      if (from == first && slot(from).kind == Kind::temporary && slot(from).space == Space::host &&
          slot(from).bytes == wanted.bytes) {
        slot(from) = wanted;
        return;
      }
      if (from == Step::none) from = staging_ == Space::host ? first : bring(first, staging_);
      copy(from, add(wanted));
    });
    if (slot(first).space == Space::device && slot(first).kind != Kind::weight)
      passage.slot = first;
    if (slot(first).kind == Kind::input) passage.input = slot(first).port;
    if (const auto donor = donors_.find(value.id()); donor != donors_.end())
      passage.donor = donor->second;
  }

  size_t port_of(Value input) { return slot(copies_[input.id()].front()).port; }

  Program& program_;
  const Fusion& fusion_;
  const Space staging_;
  std::map<int, std::vector<int>> copies_;  ///< By value id. The first is where it was made.
  std::map<int, size_t> donors_;            ///< By value id: the input that it is computed over.
};

}  // namespace

void schedule(Program& program, const Fusion& fusion, std::vector<Step> kernels) {
  Scheduler(program, fusion).run(std::move(kernels));
}

}  // namespace graft
