#include "runtime/inputs.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/host_memory.h"
#include "base/tensor.h"

namespace graft {
namespace {

std::string declared(const Port& port) {
  std::vector<std::string> sizes;
  for (const Port::Axis& axis : port.shape)
    sizes.push_back(axis.size >= 0      ? std::to_string(axis.size)
                    : axis.name.empty() ? "?"
                                        : axis.name);
  return port.ranked ? sformat("{}{}", port.dtype, sizes) : std::string(name(port.dtype));
}

void check_fits(const Port& port, const Tensor& tensor) {
  auto refuse = [&](std::string_view advice) {
    throw bad_input("the input '{}' must be {}, but is {}", port.name, declared(port),
                    describe(tensor))
        .remedy(std::string(advice));
  };
  if (tensor.dtype() != port.dtype) refuse(sformat("convert it to {}", port.dtype));
  if (tensor.data() == nullptr && tensor.resident() == nullptr && tensor.count() > 0)
    refuse("give it elements: its data is null");
  if (!port.ranked) return;
  if (tensor.shape().size() != port.shape.size())
    refuse(sformat("give it {} axes", port.shape.size()));
  for (size_t axis = 0; axis < port.shape.size(); ++axis)
    if (port.shape[axis].size >= 0 && tensor.shape()[axis] != port.shape[axis].size)
      refuse(sformat("give axis {} the size {}", axis, port.shape[axis].size));
}

void check_names(const std::vector<Port>& ports, const std::map<std::string, Tensor>& given) {
  for (const auto& [name, tensor] : given)
    if (std::ranges::count(ports, name, &Port::name) == 0) {
      std::vector<std::string> names;
      for (const Port& port : ports) names.push_back(port.name);
      throw bad_input("the model has no input '{}'", name).remedy(suggest(name, names));
    }
}

}  // namespace

std::vector<Tensor> checked_inputs(const std::vector<Port>& ports,
                                   const std::map<std::string, Tensor>& given,
                                   const Model* adapter) {
  if (given.size() > ports.size()) check_names(ports, given);
  std::vector<Tensor> tensors;
  tensors.reserve(ports.size());
  for (const Port& port : ports) {
    const auto found = given.find(port.name);
    if (found == given.end()) {
      check_names(ports, given);
      throw bad_input("the input '{}' is missing", port.name)
          .remedy(sformat("give it as {}", declared(port)));
    }
    Tensor tensor =
        adapter != nullptr ? adapter->adapt(tensors.size(), found->second) : found->second;
    check_fits(port, tensor);
    const bool aligned =
        reinterpret_cast<uintptr_t>(tensor.data()) % element_bytes(tensor.dtype()) == 0;
    tensors.push_back(aligned ? std::move(tensor) : cloned(tensor));
  }
  return tensors;
}

void write_back(const Model& model, const std::map<std::string, Tensor>& given,
                const std::vector<Tensor>& outputs, bool write_borrowed) {
  for (const Port& port : model.inputs) {
    if (!port.assigned) continue;
    const Tensor& target = given.at(port.name);
    if (target.data() == nullptr || !(write_borrowed || is_host_allocation(target.owner())))
      continue;
    const auto position = std::ranges::find(model.outputs, port.name, &Port::name);
    const Tensor fresh = outputs[position - model.outputs.begin()].to_host();
    std::memcpy(target.data(), fresh.data(), target.bytes());
  }
}

}  // namespace graft
