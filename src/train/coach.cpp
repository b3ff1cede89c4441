#include "train/coach.h"

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "compile/precision/modes.h"
#include "device/resident.h"
#include "runtime/inputs.h"
#include "runtime/report.h"
#include "train/step.h"

namespace graft {
namespace {

// The scale starts and grows as in PyTorch.
constexpr double first_scale = 65536, greatest_scale = 0x1p32;
constexpr int64_t updates_before_growth = 2000;
/// A loss that overflows even at this scale will not recover.
constexpr double least_scale = 0x1p-8;

std::shared_ptr<Compiler> compiler_for(const Training& training, Settings settings) {
  const std::shared_ptr<Device> device = open_device(settings.device, settings);
  if (training.offload && device->space() != Space::host)
    settings.host_ops.emplace_back(optimizer_op);
  auto compiler = std::make_shared<Compiler>(settings);
  compiler->recomputation = {training.recompute_at, training.recompute_budget};
  return compiler;
}

bool computes_in_fp16(const Network& network, const Settings& settings) {
  const Mode& mode = mode_named(settings.precision);
  return (mode.half == DType::f16 && mode.allowed.front() != Width::wide) ||
         std::ranges::any_of(network.weights,
                             [](auto& each) { return each.first.dtype() == DType::f16; });
}

bool is_finite(const Tensor& tensor) {
  return !is_float(tensor.dtype()) ||
         std::ranges::all_of(elements<double>(tensor.to_host()),
                             [](double x) { return std::isfinite(x); });
}

Tensor checked(const Tensor& labels) {
  if (labels.count() == 0) throw bad_input("the batch is empty");
  return checked_inputs({port_for("labels", labels)}, {{"labels", labels}})[0];
}

/// Axes of one name could otherwise stretch from 1 to any length.
void check_lengths(const std::vector<Port>& ports, const std::vector<Tensor>& batch) {
  std::map<std::string, size_t> first_with;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].shape.empty() || ports[i].shape[0].name.empty()) continue;
    const size_t other = first_with.try_emplace(ports[i].shape[0].name, i).first->second;
    if (batch[i].shape()[0] != batch[other].shape()[0])
      throw bad_input("the input '{}' has the length {}, but '{}' has {}", ports[i].name,
                      batch[i].shape()[0], ports[other].name, batch[other].shape()[0])
          .remedy("as many samples in each");
  }
}

}  // namespace

Coach::Coach(std::unique_ptr<Network> network, const Training& training, Loss loss,
             Settings settings)
    : syllabus_(std::move(network), training, std::move(loss)),
      compiler_(compiler_for(training, std::move(settings))),
      scales_loss_(training.loss_scale ||
                   computes_in_fp16(*syllabus_.network, compiler_->settings())),
      updating_(step_model(syllabus_, true), compiler_),
      accumulating_(step_model(syllabus_, false), compiler_),
      predicting_(prediction_model(syllabus_), compiler_),
      evaluating_(evaluation_model(syllabus_), compiler_),
      state_(syllabus_.state.size()) {
  counters_.seed = training.seed;
  counters_.loss_scale = training.loss_scale.value_or(scales_loss_ ? first_scale : 1);
  for (const auto* learners : {&syllabus_.parameters, &syllabus_.statistics})
    for (const Syllabus::Learner& each : *learners) {
      const Tensor& first = syllabus_.weight_of(each).first;
      state_[each.value] = at_home(converted(first, syllabus_.state[each.value].dtype));
      drop_pages(first.data(), first.bytes());
    }
  for (size_t i = syllabus_.parameters.size() + syllabus_.statistics.size(); i < state_.size();
       ++i) {
    const Tensor zeros(syllabus_.state[i].dtype, shape_of(syllabus_.state[i]));
    std::memset(zeros.data(), 0, zeros.bytes());
    state_[i] = at_home(zeros);
  }
}

Tensor Coach::at_home(const Tensor& tensor) const {
  return syllabus_.training.offload || device().space() == Space::host
             ? tensor
             : to_device(device(), tensor);
}

std::vector<std::string> Coach::trained() const {
  std::vector<std::string> names;
  for (const Syllabus::Learner& each : syllabus_.parameters)
    names.push_back(syllabus_.weight_of(each).name);
  return names;
}

TrainingProgress Coach::progress() const {
  const std::lock_guard lock(mutex_);
  return static_cast<const TrainingProgress&>(counters_);
}

std::vector<Tensor> Coach::arguments_for(const NamedTensors& inputs) const {
  network().check_unchanged();
  std::vector<Port> ports = network().inputs;
  for (Port& port : ports)
    if (network().takes_any_type && inputs.contains(port.name))
      port.dtype = inputs.at(port.name).dtype();
  std::vector<Tensor> arguments = checked_inputs(ports, inputs);
  check_lengths(ports, arguments);
  arguments.insert(arguments.end(), state_.begin(), state_.end());
  return arguments;
}

void Coach::remember(const NamedTensors& inputs) {
  last_batch_.clear();
  for (const Port& port : network().inputs) {
    const Tensor& x = inputs.at(port.name);
    last_batch_.emplace_back(x.dtype(), x.shape(), static_cast<const void*>(nullptr));
  }
}

double Coach::step(const NamedTensors& inputs, const Tensor& labels, const Poll& poll) {
  const std::lock_guard lock(mutex_);
  const Training& training = syllabus_.training;
  try {
    std::vector<Tensor> arguments = arguments_for(inputs);
    const double scale = counters_.loss_scale;
    const StepNumbers<double> numbers{
        rates_after(counters_.updates, training.optimizer, training.schedule), scale,
        1 / (scale * static_cast<double>(training.accumulate)),
        counters_.accumulated == 0 ? 1.0 : 0.0};
    const uint64_t key = hash_mix(counters_.seed, counters_.batches);
    arguments.insert(arguments.end(),
                     {checked(labels), packed(numbers, syllabus_.real),
                      tensor_of_integers(DType::u64, {}, {static_cast<int64_t>(key)})});

    bool has_committed = false;
    RunMode mode{.staying = std::vector(Verdict::count + state_.size(), !training.offload)};
    std::fill_n(mode.staying.begin(), Verdict::count, false);
    mode.may_commit = [&](const std::vector<Tensor>& verdict) {
      return has_committed = judge(verdict, inputs, labels);
    };
    Runner& runner = counters_.accumulated + 1 < training.accumulate ? accumulating_ : updating_;
    device().driver()->take_saturation();
    const std::vector<Tensor> outputs =
        runner.run_stages(std::move(arguments), {.poll = poll}, mode);
    if (has_committed) state_.assign(outputs.begin() + Verdict::count, outputs.end());
    last_ = &runner;
    if (counters_.batches + 1 == training.accumulate) compiler_->warn_of_unknown_names();
    count_batch(!has_committed);
    remember(inputs);
    return elements<double>(outputs[Verdict::loss])[0];
  } catch (const Error& error) {
    throw error.at(sformat("step {}", counters_.batches + 1)).at(network().name);
  }
}

bool Coach::judge(const std::vector<Tensor>& verdict, const NamedTensors& inputs,
                  const Tensor& labels) const {
  if (const int64_t classes = integers(verdict[Verdict::classes])[0]; classes > 0)
    check_labels(labels, classes);
  const double loss = elements<double>(verdict[Verdict::loss])[0];
  const std::vector<double> squares = elements<double>(verdict[Verdict::squares]);
  const auto spoilt = std::ranges::find_if(squares, [](double x) { return !std::isfinite(x); });
  const bool has_saturated = device().driver()->take_saturation() && scales_loss_;
  if (std::isfinite(loss) && spoilt == squares.end() && !has_saturated)
    return !counters_.has_overflowed;

  const std::string symptom =
      !std::isfinite(loss) ? sformat("the loss is {}", std::isnan(loss) ? "NaN" : "infinite")
      : spoilt != squares.end()
          ? sformat("the gradient of '{}' is not finite, or too large to square",
                    trained()[spoilt - squares.begin()])
          : "a number has saturated";
  const auto blame = [&](const std::string& what, const Tensor& tensor) {
    if (!is_finite(tensor))
      throw bad_input("{}, because there is a NaN or an infinity in {}", symptom, what)
          .remedy("clean the data");
  };
  for (const auto& [name, tensor] : inputs) blame(sformat("the input '{}'", name), tensor);
  blame("the labels", labels);
  if (scales_loss_ && counters_.loss_scale > least_scale) return false;
  if (scales_loss_)
    throw failure("{}, at any loss scale: the model overflows fp16, or has diverged", symptom)
        .remedy("precision=mixed_bf16, smaller inputs, or a lower learning rate");
  if (counters_.updates == 0 || std::isfinite(loss))
    throw failure("{}, although the data are finite", symptom)
        .remedy(
            "smaller inputs, or look for a label out of range, or a logarithm, a root or a "
            "division that meets 0");
  throw failure("{}, although the data are finite: training has diverged", symptom)
      .remedy("a lower learning rate, a warm-up, or clip_norm");
}

void Coach::count_batch(bool has_overflowed) {
  Counters& now = counters_;
  ++now.batches;
  now.has_overflowed |= has_overflowed;
  if (++now.accumulated < syllabus_.training.accumulate) return;
  now.accumulated = 0;
  if (std::exchange(now.has_overflowed, false)) {
    ++now.skipped;
    now.loss_scale /= 2;
    now.calm_updates = 0;
    return;
  }
  ++now.updates;
  if (!scales_loss_ || ++now.calm_updates < updates_before_growth) return;
  now.loss_scale = std::min(now.loss_scale * 2, greatest_scale);
  now.calm_updates = 0;
}

std::vector<Tensor> Coach::predict(const NamedTensors& inputs, const Poll& poll) try {
  const std::lock_guard lock(mutex_);
  std::vector<Tensor> outputs = predicting_.run_stages(arguments_for(inputs), {.poll = poll});
  remember(inputs);
  return outputs;
} catch (const Error& error) {
  throw error.at(network().name);
}

std::pair<double, Tensor> Coach::evaluate(const NamedTensors& inputs, const Tensor& labels,
                                          const Poll& poll) try {
  const std::lock_guard lock(mutex_);
  std::vector<Tensor> arguments = arguments_for(inputs);
  arguments.push_back(checked(labels));
  const std::vector<Tensor> outputs = evaluating_.run_stages(std::move(arguments), {.poll = poll});
  const Ints& shape = outputs[1].shape();
  if (syllabus_.loss.has_classes) check_labels(labels, shape[class_axis(shape.size())]);
  return {elements<double>(outputs[0])[0], outputs[1]};
} catch (const Error& error) {
  throw error.at(network().name);
}

std::vector<Tensor> Coach::weights() const {
  network().check_unchanged();
  std::vector<Tensor> all;
  for (const Network::Weight& weight : network().weights) all.push_back(weight.first);
  for (const auto* learners : {&syllabus_.parameters, &syllabus_.statistics})
    for (const Syllabus::Learner& each : *learners) all[each.weight] = state_[each.value].to_host();
  return all;
}

NamedTensors Coach::parameters() const {
  const std::lock_guard lock(mutex_);
  NamedTensors copies;
  const std::vector<Tensor> all = weights();
  for (size_t i = 0; i < all.size(); ++i)
    if (network().weights[i].role == WeightRole::parameter ||
        std::ranges::count(syllabus_.parameters, i, &Syllabus::Learner::weight) > 0)
      copies[network().weights[i].name] = cloned(all[i]);
  return copies;
}

void Coach::export_onnx(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  std::vector<Tensor> all = weights();
  for (size_t i = 0; i < all.size(); ++i)
    if (const DType stored = network().weights[i].first.dtype(); stored != all[i].dtype())
      all[i] = converted(all[i], stored);
  network().write_onnx(path, all, last_batch_);
}

void Coach::save(const std::string& folder, const std::string& position) const {
  const std::lock_guard lock(mutex_);
  Checkpoint checkpoint{counters_, position};
  for (size_t i = 0; i < state_.size(); ++i)
    checkpoint.tensors[syllabus_.state[i].name] = state_[i];
  write_checkpoint(folder, checkpoint);
}

std::string Coach::load(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  Checkpoint checkpoint = read_checkpoint(folder);
  const auto refuse = [&](const Error& error) {
    throw error
        .remedy("the model, optimizer, accumulation and frozen weights that it was saved with")
        .at(folder);
  };
  for (const Port& port : syllabus_.state) {
    const auto found = checkpoint.tensors.find(port.name);
    if (found == checkpoint.tensors.end()) {
      refuse(bad_input("the checkpoint has no '{}'", port.name));
    } else if (const Type wanted{port.dtype, shape_of(shape_of(port))};
               type_of(found->second) != wanted) {
      refuse(bad_input("'{}' is {} in the checkpoint, and {} here", port.name,
                       type_of(found->second), wanted));
    }
  }
  for (const auto& [name, tensor] : checkpoint.tensors)
    if (std::ranges::count(syllabus_.state, name, &Port::name) == 0)
      refuse(bad_input("the checkpoint has '{}', which this trainer has no use for", name));

  if (checkpoint.counters.accumulated >= syllabus_.training.accumulate)
    refuse(bad_input("the checkpoint has accumulated {} batches", checkpoint.counters.accumulated));

  // One by one, so that the device needs no room for both.
  for (size_t i = 0; i < state_.size(); ++i)
    state_[i] = at_home(cloned(checkpoint.tensors[syllabus_.state[i].name]));
  counters_ = checkpoint.counters;
  if (!scales_loss_) counters_.loss_scale = 1;
  return checkpoint.position;
}

std::string Coach::explain() const {
  const std::lock_guard lock(mutex_);
  const std::optional<RunRecord> run = last_->last_run();
  if (!run) throw bad_input("there is nothing to explain yet").remedy("take a step first");
  return report(*run, device());
}

std::map<std::string, int64_t> Coach::stats() const {
  std::map<std::string, int64_t> all = updating_.stats();
  all.erase("runs");
  for (const Runner* other : {&accumulating_, &predicting_, &evaluating_})
    all["programs"] += other->stats()["programs"];
  return all;
}

}  // namespace graft
