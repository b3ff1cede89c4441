#include "inspect/replay.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "train/file_network.h"

namespace graft {
namespace {

/// With so large a rate, the change of a weight is its gradient, and is not lost in its rounding.
constexpr double rate = 0x1p14;
/// A ReLU that flips moves a gradient by far more than rounding does.
constexpr double usual_drift = 0.05;

using Changes = std::map<std::string, std::vector<double>>;

Tensor share_of(const Tensor& all, const Mesh& mesh) {
  if (all.shape().empty() || mesh.strategy.data == 1) return all;
  Ints shape = all.shape();
  if (shape[0] < mesh.strategy.data)
    throw bad_input("a batch of {} cannot be shared among {} replicas", shape[0],
                    mesh.strategy.data)
        .remedy("a larger --batch");
  const int64_t first = shape[0] * mesh.replica / mesh.strategy.data;
  shape[0] = shape[0] * (mesh.replica + 1) / mesh.strategy.data - first;
  return carve(all, first * all.bytes() / all.shape()[0], all.dtype(), shape);
}

/// A step is skipped until the loss scale is low enough.
void update(Coach& coach, const NamedTensors& inputs, const Tensor& labels) {
  NamedTensors own;
  for (const auto& [name, tensor] : inputs) own[name] = share_of(tensor, coach.mesh());
  while (coach.progress().updates == 0) coach.step(own, share_of(labels, coach.mesh()));
}

Changes changes_by(Coach& coach, const NamedTensors& inputs, const Tensor& labels) {
  const NamedTensors before = coach.parameters();
  update(coach, inputs, labels);
  Changes changes;
  for (const auto& [name, after] : coach.parameters()) {
    std::vector<double>& change = changes[name] = elements<double>(after);
    std::ranges::transform(change, elements<double>(before.at(name)), change.begin(), std::minus());
  }
  return changes;
}

double mean_square(const std::vector<double>& numbers) {
  double total = 0;
  for (const double x : numbers) total += x * x;
  return total / static_cast<double>(std::max<size_t>(numbers.size(), 1));
}

}  // namespace

Replay::Replay(std::string path, Training training, const Settings& settings)
    : path_(std::move(path)),
      training_(std::move(training)),
      settings_(settings),
      coach_(open(training_, settings, nullptr)) {}

std::unique_ptr<Coach> Replay::open(const Training& training, const Settings& settings,
                                    Job* job) const {
  return std::make_unique<Coach>(open_network(ModelFile::open(path_), training, settings), training,
                                 loss_named(training.loss), settings, Coach::Poll(), job);
}

int64_t Replay::fixed_batch() const {
  const std::vector<Port>& ports = coach_->network().inputs;
  return ports.empty() || ports[0].shape.empty() ? -1 : ports[0].shape[0].size;
}

std::unique_ptr<Coach> Replay::open_reference(Training training) const {
  // Batch norm depends on whether there are micro-batches. A fixed batch needs one for each share.
  const Strategy& strategy = coach_->mesh().strategy;
  training.strategy = {.micro_batches =
                           strategy.micro_batches * (fixed_batch() > 0 ? strategy.data : 1)};
  return open(training, plain_settings(settings_, settings_.debugging.diff), &Job::alone());
}

Tensor Replay::made_up_labels(const NamedTensors& inputs) const {
  NamedTensors first = inputs;
  int64_t shares = 1;
  for (auto& [name, tensor] : first)
    if (Ints shape = tensor.shape();
        fixed_batch() > 0 && !shape.empty() && shape[0] > fixed_batch()) {
      shares = std::exchange(shape[0], fixed_batch()) / fixed_batch();
      tensor = carve(tensor, 0, tensor.dtype(), shape);
    }
  const Tensor output = open_reference(training_)->predict(first).at(0);
  Ints shape = output.shape();
  if (!shape.empty()) shape[0] *= shares;
  const bool has_classes = loss_named(training_.loss).has_classes && !shape.empty();
  const int64_t classes = has_classes ? std::max<int64_t>(shape[class_axis(shape.size())], 1) : 2;
  if (has_classes) shape.erase(shape.begin() + class_axis(shape.size()));
  Ints labels(count_of(shape));
  for (size_t i = 0; i < labels.size(); ++i)
    labels[i] = static_cast<int64_t>(hash_mix(i, 0) % classes);
  return tensor_of_integers(has_classes ? DType::i64 : output.dtype(), shape, labels);
}

std::vector<Replay::Gradient> Replay::compare(const NamedTensors& inputs, const Tensor& labels) {
  update(*coach_, inputs, labels);

  Training descent = training_;
  descent.optimizer = {.kind = Optimizer::Kind::sgd, .lr = rate};
  descent.strategy.local_steps = 1;
  Settings unwatched = settings_;
  unwatched.debugging = {};
  const Changes actual = changes_by(*open(descent, unwatched, nullptr), inputs, labels);
  if (coach_->job().rank() != 0) return {};
  const Changes expected = changes_by(*open_reference(descent), inputs, labels);

  // A gradient that is 0 in theory is all rounding, so each is also held against the largest.
  double largest = 0;
  for (const auto& [name, change] : expected) largest = std::max(largest, mean_square(change));
  const Strategy& strategy = coach_->mesh().strategy;
  const bool has_statistics = std::ranges::count(coach_->network().weights, WeightRole::statistic,
                                                 &Network::Weight::role) > 0;
  const bool is_comparable = (settings_.precision == "keep" || settings_.precision == "fp32") &&
                             strategy.reduce_in == "keep" && strategy.sync_batch_norm &&
                             coach_->progress().loss_scale == 1 &&
                             !(fixed_batch() > 0 && strategy.data > 1 && has_statistics);
  std::vector<Gradient> all;
  for (const std::string& name : coach_->trained()) {
    std::vector<double> difference = actual.at(name);
    std::ranges::transform(difference, expected.at(name), difference.begin(), std::minus());
    const double size = std::max(mean_square(expected.at(name)), 1e-8 * largest);
    all.push_back({name, size > 0 ? std::sqrt(mean_square(difference) / size) : 0});
  }
  std::ranges::reverse(all);  // As the backward pass comes to them.
  for (const auto& [name, error] : all)
    if (is_comparable && !(error <= usual_drift))
      throw failure(
          "each kernel is right, but the gradient of '{}' is off by {:.2g} of its length, "
          "against one process on '{}'",
          name, error, settings_.debugging.diff)
          .at(path_);
  return all;
}

}  // namespace graft
