#include "train/coach.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "compile/precision/modes.h"
#include "runtime/inputs.h"
#include "runtime/report.h"
#include "train/draft.h"
#include "train/parallel/crew.h"
#include "train/parallel/forecast.h"
#include "train/samples.h"
#include "train/step.h"
#include "train/verdict.h"

namespace graft {
namespace {

constexpr const char* forward_pass = "predict or evaluate";

std::string start_of_step(const Counters& counters) {
  return sformat("the start of step {}", counters.batches + 1);
}

Job& join_to_train(const Training& training, const Settings& settings, const Coach::Poll& poll) {
  check(training.strategy);
  const Patience patience(settings.timeout, poll);
  Job& job = Job::join(settings);
  if (job.seat().role == "ps")
    throw bad_input("this is a ps task, which opens no device: the workers hold all the weights")
        .remedy("leave when graft.distributed.role() is 'ps'");
  return job;
}

std::shared_ptr<Workshop> compiler_for(const Training& training, Settings settings) {
  const std::shared_ptr<Device> device = open_device(settings.device, settings);
  if (training.offload && device->space() != Space::host)
    settings.host_ops.emplace_back(optimizer_op);
  auto compiler = std::make_shared<Workshop>(settings);
  compiler->recomputation = {training.recompute_at, training.recompute_budget};
  return compiler;
}

Mesh agreed_mesh(Job& job, const Syllabus& syllabus, const Compiler& compiler,
                 const Coach::Poll& poll) {
  const Patience patience(compiler.settings().timeout, poll);
  start_alike(job, syllabus, compiler.device(), compiler.settings());
  return {job.seat().role == "worker" ? syllabus.training.strategy : Strategy(), job.size(),
          job.rank()};
}

bool computes_in_fp16(const Network& network, const Settings& settings) {
  const Mode& mode = mode_named(settings.precision);
  return (mode.half == DType::f16 && mode.allowed.front() != Width::wide) ||
         std::ranges::any_of(network.weights,
                             [](auto& each) { return each.first.dtype() == DType::f16; });
}

Tensor checked_labels(const Tensor& labels) {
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

std::string as_text(const nlohmann::ordered_json& report) {
  return report.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace

Coach::Runners::Runners(const Division& division, const std::shared_ptr<Workshop>& compiler)
    : updating(step_model(division, true), compiler),
      accumulating(step_model(division, false), compiler),
      predicting(prediction_model(division), compiler),
      evaluating(evaluation_model(division), compiler),
      averaging(averaging_model(division), compiler) {}

Coach::Coach(std::unique_ptr<Network> network, const Training& training, Loss loss,
             const Settings& settings, const Poll& poll, Job* job)
    : syllabus_(std::move(network), training, std::move(loss)),
      job_(job != nullptr ? *job : join_to_train(training, settings, poll)),
      compiler_(compiler_for(training, for_this_rank(settings, job_.seat()))),
      scales_loss_(training.loss_scale || computes_in_fp16(*syllabus_.network, settings)),
      division_(syllabus_, agreed_mesh(job_, syllabus_, *compiler_, poll)),
      has_partition_(job_.size() == 1),
      runners_(std::make_unique<Runners>(division_, compiler_)),
      holdings_(division_, job_, device()) {
  const Patience waiting = patience(poll);
  counters_.seed = told_by_all(job_, "the seed", [&] { return training.seed; })[0];
  counters_.loss_scale = training.loss_scale.value_or(scales_loss_ ? first_loss_scale : 1);
  if (job_.rank() == 0 && !syllabus_.statistics.empty() && !learns_statistics(mesh().strategy))
    warn(
        "batch norm keeps its running statistics, and normalises by them: it cannot see a batch "
        "that comes in micro-batches");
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

std::vector<Tensor> Coach::checked(const NamedTensors& inputs, int64_t micro_batches) const {
  network().check_unchanged();
  std::vector<Port> ports = batch_ports(network(), micro_batches);
  for (Port& port : ports)
    if (network().takes_any_type && inputs.contains(port.name))
      port.dtype = inputs.at(port.name).dtype();
  std::vector<Tensor> batch = checked_inputs(ports, inputs);
  check_lengths(ports, batch);
  return batch;
}

void Coach::settle_partition(const NamedTensors& inputs, int64_t micro_batches) {
  if (has_partition_) return;
  division_.partition = partition_alike(job_, division_, [&] {
    const std::vector<Tensor> batch = checked(inputs, micro_batches);
    return Samples(network().inputs, batch).micro_batch(batch, micro_batches);
  });
  if (mesh().cuts_model()) runners_ = std::make_unique<Runners>(division_, compiler_);
  has_partition_ = true;
}

void Coach::remember(const NamedTensors& inputs) {
  last_batch_.clear();
  for (const Port& port : network().inputs) {
    const Tensor& x = inputs.at(port.name);
    last_batch_.push_back(without_elements(x.dtype(), x.shape()));
  }
}

double Coach::step(const NamedTensors& inputs, const Tensor& labels, const Poll& poll) {
  const std::lock_guard lock(mutex_);
  const Patience waiting = patience(poll);
  const Strategy& strategy = mesh().strategy;
  const int64_t accumulate = syllabus_.training.accumulate, number = counters_.batches + 1;
  try {
    settle_partition(inputs, strategy.micro_batches);
    const bool updates = counters_.accumulated + 1 == accumulate;
    Runner& runner = updates ? runners_->updating : runners_->accumulating;
    const auto [loss, has_committed] = run_step(runner, inputs, labels, poll);
    runners_->last = &runner;
    if (number == accumulate && strategy.pipeline == 1) compiler_->warn_of_unknown_names();
    count_batch(counters_, !has_committed, accumulate, scales_loss_);
    remember(inputs);
    if (std::vector<Tensor>& state = holdings_.tensors();
        updates && has_committed && mesh().team < strategy.data &&
        counters_.updates % strategy.local_steps == 0)
      state = runners_->averaging.run_stages(
          state, {.on_device = !syllabus_.training.offload, .poll = poll});
    holdings_.publish();
    if (compiler_->settings().debugging.checks_replicas && job_.size() > 1)
      check_replicas(job_, division_, holdings_.tensors());
    return loss;
  } catch (const Error& error) {
    throw error.at(sformat("step {}", number)).at(network().name);
  }
}

std::pair<double, bool> Coach::run_step(Runner& runner, const NamedTensors& inputs,
                                        const Tensor& labels, const Poll& poll) {
  const Training& training = syllabus_.training;
  const int64_t micro_batches = mesh().strategy.micro_batches;
  const Tensor shares(syllabus_.real, {micro_batches}), place(DType::u64, {2});
  std::vector<Tensor> arguments;
  std::vector<double> weights = {1};
  // Whatever can go wrong on one rank alone should do so here, where the others hear of it.
  const auto get_ready = [&] {
    std::vector<Tensor> batch = arguments = checked(inputs, micro_batches);
    batch.push_back(checked_labels(labels));
    const Samples samples(network().inputs, batch);
    samples.check_cut_into(micro_batches);
    if (mesh().strategy.data > 1 || micro_batches > 1)
      weights = samples.weights(batch.back(), micro_batches);
    const double scale = counters_.loss_scale;
    const StepNumbers<double> numbers{
        rates_after(counters_.updates, training.optimizer, training.schedule), scale,
        1 / (scale * static_cast<double>(training.accumulate)),
        counters_.accumulated == 0 ? 1.0 : 0.0};
    const auto key = static_cast<int64_t>(hash_mix(counters_.seed, counters_.batches));
    std::ranges::copy(holdings_.tensors(), std::back_inserter(arguments));
    arguments.insert(arguments.end(), {batch.back(), packed(numbers, syllabus_.real),
                                       tensor_of_integers(DType::u64, {}, {key}), shares, place});
    if (job_.size() > 1) runner.prepare(arguments, {.poll = poll});
    return Announcement{samples.count, std::reduce(weights.begin(), weights.end()),
                        mesh().cuts_model() ? checksum_of(batch) : 0, numbers.rates.lr};
  };
  const Share share(told_by_all(job_, start_of_step(counters_), get_ready), mesh());
  for (double& weight : weights) weight /= std::max(share.team_weight, 1.0);
  assign(shares, weights);
  assign(place, std::vector<Wide>{share.first, share.samples});

  struct Ballot {
    double loss;
    int64_t objections;
  };
  std::optional<Ballot> result;
  const auto vote = [&](const std::function<Ballot()>& own) {
    Ballot& total = result.emplace();
    for (const Ballot& each :
         told_by_all(job_, sformat("the end of step {}", counters_.batches + 1), own))
      total = {total.loss + each.loss, total.objections + each.objections};
    return total.objections == 0;
  };
  RunMode mode{.staying = std::vector(Verdict::count + syllabus_.state.size(), !training.offload)};
  std::fill_n(mode.staying.begin(), Verdict::count, false);
  mode.may_commit = [&](const std::vector<Tensor>& verdict) {
    return vote([&] {
      const Evidence evidence{verdict, inputs, labels, device().driver()->take_saturation()};
      const bool objects =
          !is_sound(evidence, syllabus_, counters_, scales_loss_) || counters_.has_overflowed;
      const double loss = elements<double>(verdict[Verdict::loss])[0] *
                          (share.team_weight / std::max(share.weight, 1.0));
      return Ballot{mesh().part == 0 ? loss : 0, objects ? 1 : 0};
    });
  };
  try {
    device().driver()->take_saturation();
    const std::vector<Tensor> outputs = runner.run_stages(
        std::move(arguments), {.poll = poll}, mode, TrainingStep{counters_.batches, scales_loss_});
    const auto [loss, objections] = result.value();
    if (objections == 0)
      holdings_.tensors().assign(outputs.begin() + Verdict::count, outputs.end());
    return {loss, objections == 0};
  } catch (const Error& error) {
    if (!result && !job_.has_failed()) vote([&]() -> Ballot { throw Error(error); });
    throw;
  }
}

std::vector<Tensor> Coach::run_forward(Runner Runners::*which, const NamedTensors& inputs,
                                       const Tensor* labels, const Poll& poll) {
  const Patience waiting = patience(poll);
  if (mesh().cuts_model()) settle_partition(inputs, 1);
  Runner& runner = (*runners_).*which;
  std::vector<Tensor> arguments, outputs;
  const auto get_ready = [&] {
    arguments = checked(inputs, 1);
    const uint64_t checksum = mesh().cuts_model() ? checksum_of(arguments) : 0;
    std::ranges::copy(holdings_.tensors(), std::back_inserter(arguments));
    if (labels != nullptr) arguments.push_back(checked_labels(*labels));
    // What fails to compile must do so before the ranks agree to go on.
    if (mesh().is_divided()) runner.prepare(arguments, {.poll = poll});
    return checksum;
  };
  // A rank that has all the weights needs no others.
  const auto in_step = [&](const std::function<uint64_t()>& work) {
    mesh().is_divided() ? check_one_batch(told_by_all(job_, forward_pass, work), mesh())
                        : void(work());
  };
  in_step(get_ready);
  try {
    outputs = runner.run_stages(std::move(arguments), {.poll = poll});
  } catch (const Error& error) {
    if (!job_.has_failed()) in_step([&]() -> uint64_t { throw Error(error); });
    throw;
  }
  in_step([] { return 0; });
  return outputs;
}

void Coach::decline(bool is_step, const std::string& reason, const Poll& poll) {
  const std::lock_guard lock(mutex_);
  const Patience waiting = patience(poll);
  const auto refuse = [&]() -> std::string { throw bad_input("{}", reason); };
  if (!is_step && !mesh().is_divided()) refuse();
  const bool is_first = !has_partition_ && (is_step || mesh().cuts_model());
  job_.together(is_first ? first_batch : is_step ? start_of_step(counters_) : forward_pass, refuse);
}

std::vector<Tensor> Coach::predict(const NamedTensors& inputs, const Poll& poll) try {
  const std::lock_guard lock(mutex_);
  std::vector<Tensor> outputs = run_forward(&Runners::predicting, inputs, nullptr, poll);
  remember(inputs);
  return outputs;
} catch (const Error& error) {
  throw error.at(network().name);
}

std::pair<double, Tensor> Coach::evaluate(const NamedTensors& inputs, const Tensor& labels,
                                          const Poll& poll) try {
  const std::lock_guard lock(mutex_);
  const std::vector<Tensor> outputs = run_forward(&Runners::evaluating, inputs, &labels, poll);
  const Ints& shape = outputs[1].shape();
  if (syllabus_.loss.has_classes) check_labels(labels, shape[class_axis(shape.size())]);
  return {elements<double>(outputs[0])[0], outputs[1]};
} catch (const Error& error) {
  throw error.at(network().name);
}

std::vector<Tensor> Coach::weights(const Poll& poll) const {
  const Patience waiting = patience(poll);
  network().check_unchanged();
  if (mesh().is_divided()) job_.together("parameters or export", [] { return ""; });
  std::vector<Tensor> all;
  for (const Network::Weight& weight : network().weights) all.push_back(weight.first);
  for (const auto* learners : {&syllabus_.parameters, &syllabus_.statistics})
    for (const Syllabus::Learner& each : *learners) all[each.weight] = holdings_.whole(each.value);
  return all;
}

NamedTensors Coach::parameters(const Poll& poll) const {
  const std::lock_guard lock(mutex_);
  NamedTensors copies;
  const std::vector<Tensor> all = weights(poll);
  for (size_t i = 0; i < all.size(); ++i)
    if (network().weights[i].role == WeightRole::parameter ||
        std::ranges::count(syllabus_.parameters, i, &Syllabus::Learner::weight) > 0)
      copies[network().weights[i].name] = cloned(all[i]);
  return copies;
}

size_t Coach::state_of(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto* learners : {&syllabus_.parameters, &syllabus_.statistics})
    for (const Syllabus::Learner& each : *learners) {
      if (names.emplace_back(syllabus_.weight_of(each).name) != name) continue;
      if (!has_partition_ && mesh().cuts_model())
        throw bad_input("nobody holds '{}' yet", name).remedy("take a step first");
      if (!division_.piece(each.value)) throw bad_input("another rank holds '{}'", name);
      return each.value;
    }
  throw bad_input("no weight '{}' is trained", name).remedy(suggest(name, names));
}

Tensor Coach::weight(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const size_t state = state_of(name);
  return holdings_.tensors()[state];
}

std::string Coach::share_weight(const std::string& name, bool remote) {
  const std::lock_guard lock(mutex_);
  return holdings_.share(state_of(name), remote ? GRAFT_REACH_REMOTE : GRAFT_REACH_PROCESS);
}

void Coach::export_onnx(const std::optional<std::string>& path, const Poll& poll) const {
  const std::lock_guard lock(mutex_);
  std::vector<Tensor> all = weights(poll);
  for (size_t i = 0; i < all.size(); ++i)
    if (const DType stored = network().weights[i].first.dtype(); stored != all[i].dtype())
      all[i] = converted(all[i], stored);
  if (path) network().write_onnx(*path, all, last_batch_);
}

void Coach::save(const std::string& folder, const std::string& position, const Poll& poll) const {
  const std::lock_guard lock(mutex_);
  const Patience waiting = patience(poll);
  network().check_unchanged();
  Checkpoint checkpoint{counters_, position};
  holdings_.add_to(checkpoint);
  write_checkpoint(job_, folder, checkpoint);
}

std::string Coach::load(const std::string& folder, const Poll& poll) {
  const std::lock_guard lock(mutex_);
  const Patience waiting = patience(poll);
  const Checkpoint checkpoint = read_checkpoint(job_, folder);
  try {
    holdings_.replace_by(checkpoint);
  } catch (const Error& error) {
    throw error
        .remedy("the model, optimizer, accumulation and frozen weights that it was saved with")
        .at(folder);
  }
  counters_ = checkpoint.counters;
  if (!scales_loss_) counters_.loss_scale = 1;
  if (has_partition_ || !mesh().cuts_model())
    holdings_.tensors();  // Its files are then no longer needed.
  holdings_.publish();
  return checkpoint.position;
}

std::string Coach::explain() const {
  const std::lock_guard lock(mutex_);
  const std::optional<RunRecord> run = runners_->last->last_run();
  if (!run) throw bad_input("there is nothing to explain yet").remedy("take a step first");
  auto all = nlohmann::ordered_json::parse(report(*run, device()));
  all["state_bytes"] = division_.state_bytes();
  all["memory_bytes"] = memory_bytes(division_, *run->parts.at(0).binding);
  return as_text(all);
}

std::string Coach::forecast(const Strategy& strategy, const NamedTensors& inputs,
                            const std::optional<Tensor>& labels) const try {
  const std::lock_guard lock(mutex_);
  check(strategy);
  std::vector<Tensor> batch = checked(inputs, strategy.micro_batches);
  if (labels) batch.push_back(checked_labels(*labels));
  return as_text(graft::forecast(syllabus_, strategy, compiler_, std::move(batch)));
} catch (const Error& error) {
  throw error.at(network().name);
}

std::map<std::string, int64_t> Coach::stats() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, int64_t> all = runners_->updating.stats();
  all.erase("runs");
  for (const Runner* other : {&runners_->accumulating, &runners_->predicting, &runners_->evaluating,
                              &runners_->averaging})
    all["programs"] += other->stats()["programs"];
  return all;
}

}  // namespace graft
