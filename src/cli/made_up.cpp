#include "cli/made_up.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "base/hash.h"
#include "base/machine_memory.h"

namespace graft {
namespace {

// The smallest image that survives the five halvings of a usual convolutional network.
constexpr int64_t default_size = 32;

/// Chooses shapes so that axes with the same name have the same size.
class ShapeChooser {
 public:
  ShapeChooser(const std::vector<Port>& ports, const Shapes& shapes, int64_t batch)
      : shapes_(shapes), batch_(batch) {
    for (const Port& port : ports) {
      const auto known = shapes.find(port.name);
      if (known == shapes.end() || known->second.size() != port.shape.size()) continue;
      for (size_t i = 0; i < port.shape.size(); ++i)
        if (!port.shape[i].name.empty()) sizes_.emplace(port.shape[i].name, known->second[i]);
    }
  }

  Ints shape_of(const Port& port) {
    if (const auto known = shapes_.find(port.name); known != shapes_.end()) return known->second;
    if (!port.ranked)
      throw bad_input("the model does not give its shape")
          .remedy(sformat("--shape {}=1x128, with the sizes that it needs", port.name));
    Ints shape;
    for (const Port::Axis& axis : port.shape)
      shape.push_back(size_of(axis, shape.empty() ? batch_ : default_size));
    return shape;
  }

  bool used_defaults() const { return used_defaults_; }

 private:
  int64_t size_of(const Port::Axis& axis, int64_t fallback) {
    if (axis.size >= 0) return axis.size;
    if (const auto known = sizes_.find(axis.name); known != sizes_.end()) return known->second;
    used_defaults_ = true;
    if (!axis.name.empty()) sizes_[axis.name] = fallback;
    return fallback;
  }

  const Shapes& shapes_;
  const int64_t batch_;
  std::map<std::string, int64_t> sizes_;
  bool used_defaults_ = false;
};

/// Floats lie in [-1, 1). Anything else is 0 or 1, which suits both masks and embedding tables.
void fill(const Tensor& tensor, uint64_t key) {
  constexpr int64_t batch = 4096;
  const DType dtype = tensor.dtype();
  std::vector<double> numbers;
  for (int64_t start = 0; start < tensor.count(); start += batch) {
    numbers.clear();
    for (int64_t i = start; i < std::min(start + batch, tensor.count()); ++i) {
      const double unit = static_cast<double>(hash_mix(hash_mix(key, i), 0) >> 40) * 0x1p-24;
      numbers.push_back(is_float(dtype) ? 2 * unit - 1 : std::round(unit));
    }
    assign(carve(tensor, start * element_bytes(dtype), dtype, {std::ssize(numbers)}), numbers);
  }
}

}  // namespace

void generate_missing(NamedTensors& inputs, const std::vector<Port>& ports, const Shapes& shapes,
                      int64_t seed, int64_t batch) {
  ShapeChooser chooser(ports, shapes, batch);
  std::vector<std::string> made;
  for (const Port& port : ports) {
    if (inputs.contains(port.name)) continue;
    try {
      const Tensor tensor = allocate_if_it_fits(port.dtype, chooser.shape_of(port));
      fill(tensor, hash_mix(hash_bytes(port.name), seed));
      inputs[port.name] = tensor;
      made.push_back(sformat("{} {}", port.name, describe(tensor)));
    } catch (const Error& error) {
      throw error.at(sformat("generating the input '{}'", port.name));
    }
  }
  if (made.empty()) return;
  std::string note = sformat("graft: generated from seed {}: {}\n", seed, join(made));
  if (chooser.used_defaults())
    note +=
        sformat("  varying sizes default to {} on the first axis and {} on others; see --shape\n",
                batch, default_size);
  std::fputs(note.c_str(), stderr);
}

}  // namespace graft
