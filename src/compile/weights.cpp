#include "compile/weights.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "transform/fold.h"

namespace graft {
namespace {

/// A large constant is hashed by its address, which must not be reused while the weight lives.
struct Weight : Buffer {
  std::shared_ptr<const std::vector<Tensor>> ingredients;
};

/// The slots that are read only as tables. Few of their rows are ever touched, so they are best
/// left in the model's file.
std::vector<bool> find_tables(const Program& program) {
  std::vector<bool> is_table(program.slots.size(), true);
  for (const Step& step : program.steps)
    for (size_t i = 0; i < step.region.inputs.size(); ++i) {
      const Value input = step.region.inputs[i];
      auto spoils = [&](const Node* node) {
        return std::ranges::count(node->operands, input) > 0 &&
               (!node->is(Op::Kind::gather) || node->operands[1] == input);
      };
      if (step.slots[i] != Step::none &&
          (!step.provider->fuses() || std::ranges::any_of(step.region.nodes, spoils)))
        is_table[step.slots[i]] = false;
    }
  return is_table;
}

void fill(const Slot& slot, const Device& device, const Folded& shared) {
  const Type& type = slot.value.type();
  const Ints shape = evaluate(type.stored_shape());
  if (slot.space == Space::host) {
    fold(slot.value, Tensor(type.dtype, shape, slot.weight->host()), shared);
  } else {
    const Tensor staged(type.dtype, shape);
    fold(slot.value, staged, shared);
    device.upload(nullptr, device.address(slot.weight->memory, slot.weight->offset), staged.data(),
                  staged.bytes());
  }
}

}  // namespace

void WeightStore::supply(Program& program, int threads, Progress& progress) {
  if (alive_.size() > 2 * survivors_) {
    std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
    survivors_ = alive_.size();
  }
  const std::vector<bool> is_table = find_tables(program);
  auto key_of = [](const Slot& slot) { return std::pair(slot.space, fingerprint(slot.value)); };

  // New weights lie in one block for each memory, in the order in which they are used.
  std::vector<std::pair<Slot*, std::shared_ptr<Weight>>> fresh;
  std::map<Space, int64_t> sizes;
  for (size_t i = 0; i < program.slots.size(); ++i) {
    Slot& slot = program.slots[i];
    if (slot.kind != Slot::Kind::weight || slot.weight) continue;
    if (const Tensor* table = constant_of(slot.value);
        table != nullptr && is_table[i] && slot.space == Space::host)
      slot.weight = std::make_shared<Buffer>(Buffer{table->owner(), table->data()});
    if (!slot.weight) slot.weight = alive_[key_of(slot)].lock();
    if (slot.weight) continue;
    const auto weight =
        std::make_shared<Weight>(Weight{{.offset = static_cast<uint64_t>(sizes[slot.space])}});
    sizes[slot.space] += round_up(std::max<int64_t>(slot.bytes.constant(), 1), alignment);
    slot.weight = fresh.emplace_back(&slot, weight).second;
  }
  for (const auto& [space, bytes] : sizes) {
    const Buffer block = program.device->memory(space).take(bytes, Allocator::Use::weight);
    for (const auto& [slot, weight] : fresh)
      if (slot->space == space)
        static_cast<Buffer&>(*weight) = {block.owner, block.memory, weight->offset};
  }

  Values values;
  for (const auto& [slot, weight] : fresh) values.push_back(slot->value);
  const auto all_ingredients = std::make_shared<const std::vector<Tensor>>(ingredients(values));
  for (const auto& [slot, weight] : fresh) weight->ingredients = all_ingredients;
  const Folded shared = fold_shared(values);

  // The largest go first, while little else is in memory beside both their forms.
  std::ranges::stable_sort(fresh, std::greater(),
                           [](const auto& f) { return f.first->bytes.constant(); });
  progress.begin("packing weights", fresh.size());
  parallel_for(fresh.size(), threads, [&](size_t i) {
    fill(*fresh[i].first, *program.device, shared);
    progress.advance();
  });
  for (const auto& [slot, weight] : fresh) alive_[key_of(*slot)] = weight;
}

}  // namespace graft
