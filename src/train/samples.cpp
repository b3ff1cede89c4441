#include "train/samples.h"

#include <algorithm>

#include "base/error.h"
#include "train/loss.h"

namespace graft {
namespace {

/// Whether the model allows that their first axes are the same one.
bool may_match(const Port& a, const Port& b) {
  if (!a.ranked || !b.ranked) return true;
  const Port::Axis &x = a.shape[0], &y = b.shape[0];
  // Exporters may name one axis differently for each input, but not two axes alike.
  if (!x.name.empty() && x.name != y.name &&
      std::ranges::count(b.shape, x.name, &Port::Axis::name) > 0)
    return false;
  return (x.size < 0) == (y.size < 0) && (x.size < 0 || x.size == y.size);
}

std::vector<Ints> shapes_of(const std::vector<Tensor>& tensors) {
  std::vector<Ints> shapes;
  for (const Tensor& x : tensors) shapes.push_back(x.shape());
  return shapes;
}

}  // namespace

Samples::Samples(const std::vector<Port>& ports, const std::vector<Ints>& shapes)
    : rows(shapes.size()), has_labels_(shapes.size() > ports.size()) {
  const auto length = [&](size_t i) {
    return i < shapes.size() && !shapes[i].empty() ? shapes[i][0] : 0;
  };
  // The labels of a sequence may have been flattened.
  const int64_t labels = length(ports.size());
  const auto fit = [&](size_t i) {
    return length(i) == 0                             ? 0
           : length(i) == labels                      ? 3
           : labels % length(i) == 0 && length(i) > 1 ? 2
                                                      : 1;
  };
  const auto merit = [&](size_t i) { return std::pair(fit(i), shapes[i].size()); };
  for (size_t i = 0; i < ports.size(); ++i)
    if (fit(i) > 0 && (!leader || merit(i) > merit(*leader))) leader = i;
  if (!leader) return;
  count = length(*leader);
  for (size_t i = 0; i < ports.size(); ++i)
    rows[i] = length(i) == count && may_match(ports[i], ports[*leader]) ? 1 : 0;
  if (has_labels_ && labels % count == 0) rows.back() = labels / count;
}

Samples::Samples(const std::vector<Port>& ports, const std::vector<Tensor>& batch)
    : Samples(ports, shapes_of(batch)) {}

void Samples::check_cut_into(int64_t micro_batches) const {
  if (count < micro_batches)
    throw bad_input("a batch of {} cannot be cut into {} micro-batches", count, micro_batches)
        .remedy("a larger batch, or fewer micro_batches");
  if (micro_batches > 1 && has_labels_ && rows.back() == 0)
    throw bad_input("the first axis of the labels does not fit that of the inputs, {}", count)
        .remedy("for micro-batches, a model that takes its samples on the first axis");
}

Types Samples::micro_batch(std::span<const Tensor> inputs, int64_t of) const {
  check_cut_into(of);
  Types types;
  for (const Tensor& x : inputs) {
    types.push_back(type_of(x));
    if (rows[types.size() - 1] > 0) types.back().shape[0] = start(1, of);
  }
  return types;
}

std::vector<double> Samples::weights(const Tensor& labels, int64_t micro_batches) const {
  const Ints classes = is_signed_integer(labels.dtype()) ? integers(labels.to_host()) : Ints();
  std::vector<double> all;
  for (int64_t i = 0; i < micro_batches; ++i) {
    const int64_t each = rows.back() > 0 ? labels.count() / count : 1;
    const int64_t first = start(i, micro_batches) * each, end = start(i + 1, micro_batches) * each;
    const int64_t ignored =
        classes.empty() || rows.back() == 0
            ? 0
            : std::count(classes.begin() + first, classes.begin() + end, ignored_label);
    all.push_back(static_cast<double>(end - first - ignored));
  }
  return all;
}

}  // namespace graft
