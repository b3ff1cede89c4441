#include "compile/weights.h"

#include <algorithm>
#include <numeric>

#include "base/file.h"
#include "base/hash.h"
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

/// As `fingerprint`, but the same for constants that only have equal elements.
uint64_t hash_of_contents(Value value, std::map<int, uint64_t>& known) {
  const auto [entry, is_new] = known.try_emplace(value->id);
  if (is_new) {
    const Tensor* constant = constant_of(value);
    uint64_t hash = constant != nullptr ? hash_bytes(bytes_of(*constant)) : value->signature();
    if (constant != nullptr) drop_pages(constant->data(), constant->bytes());
    for (const Value x : value->operands) hash = hash_mix(hash, hash_of_contents(x, known));
    entry->second = hash_mix(hash, hash_bytes(join(value->types)));
  }
  return hash_mix(entry->second, value.index());
}

}  // namespace

std::shared_ptr<WeightStore> WeightStore::open(const std::shared_ptr<Device>& device,
                                               bool is_shared) {
  if (!is_shared) return std::make_shared<WeightStore>();
  static ForkSafeMutex mutex;
  static std::map<const Device*, std::weak_ptr<WeightStore>> all;
  const std::lock_guard lock(mutex);
  std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<WeightStore> store = all[device.get()].lock();
  if (store) return store;
  all[device.get()] = store = std::make_shared<WeightStore>();
  store->device_ = device;
  return store;
}

void WeightStore::supply(Program& program, int threads, Progress& progress) {
  const std::lock_guard lock(mutex_);
  if (alive_.size() > 2 * survivors_) {
    std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
    survivors_ = alive_.size();
  }
  const std::vector<bool> is_table = find_tables(program);
  std::map<int, uint64_t> hashes;
  auto key_of = [&](const Slot& slot) {
    return std::pair(slot.space,
                     device_ ? hash_of_contents(slot.value, hashes) : fingerprint(slot.value));
  };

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
