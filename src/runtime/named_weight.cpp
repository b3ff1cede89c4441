#include "runtime/named_weight.h"

#include <algorithm>

#include "base/error.h"
#include "device/resident.h"

namespace graft {
namespace {

/// Whether the weight is the largest of what the value is made from.
bool is_made_of(Value value, const Tensor& weight) {
  const std::vector<Tensor> parts = ingredients({value});
  const auto is_it = [&](const Tensor& part) {
    return part.data() == weight.data() ||
           (weight.count() <= small_count && part.count() == weight.count() &&
            bytes_of(part) == bytes_of(converted(weight, part.dtype())));
  };
  return std::ranges::any_of(parts, is_it) &&
         std::ranges::max(parts, {}, &Tensor::count).count() == weight.count();
}

}  // namespace

Tensor named_weight(const Runner& runner, const std::string& name) try {
  const std::map<std::string, Tensor> weights = runner.model().weights();
  if (!weights.contains(name)) {
    std::vector<std::string> names;
    for (const auto& [known, tensor] : weights) names.push_back(known);
    throw bad_input("it has no weight '{}'", name)
        .remedy(names.empty() ? "use an ONNX file: only its weights have names"
                              : suggest(name, names));
  }
  const std::optional<RunRecord> run = runner.last_run();
  if (!run) throw bad_input("its weights are not on the device yet").remedy("run the model first");
  Device& device = runner.device();
  for (const RunRecord::Part& part : run->parts)
    for (const Slot& slot : part.binding->program->slots) {
      if (slot.kind != Slot::Kind::weight || !slot.value ||
          !is_made_of(slot.value, weights.at(name)))
        continue;
      const Ints shape = evaluate(slot.value.type().stored_shape());
      const auto owner =
          std::make_shared<std::pair<std::shared_ptr<Device>, std::shared_ptr<const Buffer>>>(
              device.shared_from_this(), slot.weight);
      if (slot.space == Space::host) return {slot.value.dtype(), shape, slot.weight->host(), owner};
      return {slot.value.dtype(), shape,
              std::make_shared<DeviceElements>(device.shared_from_this(), *slot.weight, Fence())};
    }
  throw bad_input(
      "the weight '{}' has no buffer of its own: it was folded into others, or a provider holds it",
      name)
      .remedy("optimization=0 folds the least");
} catch (const Error& error) {
  throw error.at(runner.model().name);
}

}  // namespace graft
