#include "cli/dataset.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "cli/npz.h"

namespace graft {
namespace {

Batch sort_out(const NamedArrays& arrays, const std::vector<Port>& ports) {
  NamedTensors rest;
  std::vector<std::string> names;
  for (const auto& [name, array] : arrays) {
    if (array.complex || array.tensor.shape().empty()) continue;
    rest[name] = array.tensor;
    names.push_back(name);
  }
  const auto take = [&](const std::string& name) { return rest.extract(name).mapped(); };
  Batch all;
  for (const Port& port : ports) {
    const bool is_x = ports.size() == 1 && !rest.contains(port.name) && rest.contains("x");
    if (!is_x && !rest.contains(port.name))
      throw bad_input("it has no array for the input '{}', only {}", port.name, names)
          .remedy("name each array after its input");
    const Tensor& x = all.inputs[port.name] = take(is_x ? "x" : port.name);
    if (is_float(x.dtype()) && !is_float(port.dtype))
      throw bad_input("the input '{}' takes {}, and its array is {}", port.name, port.dtype,
                      describe(x));
  }
  const std::string labels = rest.size() == 1          ? rest.begin()->first
                             : rest.contains("labels") ? "labels"
                                                       : "y";
  if (!rest.contains(labels))
    throw bad_input("it has no labels among {}", names).remedy("an array that is named 'labels'");
  if (labels != "labels" && labels != "y")
    warn(sformat("the array '{}' is taken for the labels", labels));
  all.labels = take(labels);
  for (const auto& [name, x] : all.inputs)
    if (x.shape()[0] != all.labels.shape()[0])
      throw bad_input("'{}' has the length {}, but '{}' has {}", name, x.shape()[0], labels,
                      all.labels.shape()[0])
          .remedy("as many samples in each");
  if (all.labels.shape()[0] == 0) throw bad_input("it has no samples");
  return all;
}

Tensor picked(const Tensor& all, std::span<const int64_t> rows) {
  Ints shape = all.shape();
  const size_t each = all.bytes() / std::exchange(shape[0], std::ssize(rows));
  Tensor part(all.dtype(), shape);
  for (size_t i = 0; i < rows.size(); ++i)
    std::memcpy(static_cast<char*>(part.data()) + i * each, bytes_of(all).data() + rows[i] * each,
                each);
  return part;
}

}  // namespace

Dataset::Dataset(const std::string& path, const std::vector<Port>& ports) : ports_(ports) {
  const std::shared_ptr<const FileBytes> file = FileBytes::open(path);
  try {
    if (!is_npz(file->bytes()))
      throw bad_input("it is not an .npz file").remedy("numpy.savez(path, x=x, labels=labels)");
    all_ = sort_out(read_npz(file->bytes()), ports);
  } catch (const Error& error) {
    throw error.at(path);
  }
  rows_.resize(all_.labels.shape()[0]);
  std::iota(rows_.begin(), rows_.end(), 0);
}

Dataset Dataset::split_off(double share, uint64_t seed) {
  const int64_t count = std::llround(share * static_cast<double>(size()));
  if (count < 1 || count >= size())
    throw bad_input("{} of {} samples leaves none for training or for validation", share, size());
  Dataset part = *this = shuffled(seed);
  part.rows_.resize(count);
  rows_.erase(rows_.begin(), rows_.begin() + count);
  return part;
}

Dataset Dataset::shuffled(uint64_t seed) const {
  // Not std::shuffle, whose order differs between libraries, and so between resumed runs.
  Dataset mixed = *this;
  for (size_t i = rows_.size(); i > 1; --i)
    std::swap(mixed.rows_[i - 1], mixed.rows_[hash_mix(seed, i) % i]);
  return mixed;
}

Batch Dataset::batch(int64_t first, int64_t count) const {
  const std::span rows = std::span(rows_).subspan(first, std::min(count, size() - first));
  Batch batch{.labels = picked(all_.labels, rows)};
  for (const Port& port : ports_)
    batch.inputs[port.name] = converted(picked(all_.inputs.at(port.name), rows), port.dtype);
  return batch;
}

}  // namespace graft
