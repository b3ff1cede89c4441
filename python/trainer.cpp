#include "trainer.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "builder.h"
#include "device/resident.h"
#include "gil.h"
#include "train/coach.h"
#include "train/file_network.h"
#include "train/optimizer.h"

namespace graft {
namespace {

namespace nb = nanobind;

void bind_settings(nb::module_& module) {
  using Kind = Optimizer::Kind;
  nb::enum_<Kind>(module, "OptimizerKind")
      .value("SGD", Kind::sgd)
      .value("Adam", Kind::adam)
      .value("AdamW", Kind::adamw)
      .value("LAMB", Kind::lamb);
  nb::class_<Optimizer>(module, "Optimizer")
      .def(nb::init<>())
      .def_rw("kind", &Optimizer::kind)
      .def_rw("lr", &Optimizer::lr)
      .def_rw("weight_decay", &Optimizer::weight_decay)
      .def_rw("maximize", &Optimizer::maximize)
      .def_rw("momentum", &Optimizer::momentum)
      .def_rw("dampening", &Optimizer::dampening)
      .def_rw("nesterov", &Optimizer::nesterov)
      .def_rw("beta1", &Optimizer::beta1)
      .def_rw("beta2", &Optimizer::beta2)
      .def_rw("eps", &Optimizer::eps)
      .def_rw("amsgrad", &Optimizer::amsgrad)
      .def("check", [](const Optimizer& optimizer) { check(optimizer); });
  nb::class_<Strategy>(module, "Strategy")
      .def(nb::init<>())
      .def_rw("data", &Strategy::data)
      .def_rw("pipeline", &Strategy::pipeline)
      .def_rw("tensor", &Strategy::tensor)
      .def_rw("sharding", &Strategy::sharding)
      .def_rw("shard_group", &Strategy::shard_group)
      .def_rw("micro_batches", &Strategy::micro_batches)
      .def_rw("schedule", &Strategy::schedule)
      .def_rw("cuts", &Strategy::cuts)
      .def_rw("local_steps", &Strategy::local_steps)
      .def_rw("sync_batch_norm", &Strategy::sync_batch_norm)
      .def_rw("bucket_bytes", &Strategy::bucket_bytes)
      .def_rw("reduce_in", &Strategy::reduce_in)
      .def("check", [](const Strategy& strategy) { check(strategy); });
  nb::class_<Training>(module, "Training")
      .def(nb::init<>())
      .def_rw("loss", &Training::loss)
      .def_rw("optimizer", &Training::optimizer)
      .def_rw("schedule", &Training::schedule)
      .def_rw("clip_norm", &Training::clip_norm)
      .def_rw("accumulate", &Training::accumulate)
      .def_rw("train", &Training::train)
      .def_rw("freeze", &Training::freeze)
      .def_rw("output", &Training::output)
      .def_rw("head", &Training::head)
      .def_rw("recompute_at", &Training::recompute_at)
      .def_rw("recompute_budget", &Training::recompute_budget)
      .def_rw("offload", &Training::offload)
      .def_rw("loss_scale", &Training::loss_scale)
      .def_rw("seed", &Training::seed)
      .def_rw("strategy", &Training::strategy);
  module.def("schedule", &schedule).def("bytes_in", &bytes_in);
}

/// `loss` is None for the one that `training` names. A function gets the outputs, and the labels
/// last.
Coach* coach_for(std::unique_ptr<Network> network, const Training& training, const nb::object& loss,
                 const Options& options) {
  const auto traced = [build = in_python(loss)](Values arguments, Value labels) {
    arguments.push_back(labels);
    return build(labels.graph(), arguments).at(0);
  };
  const Loss chosen = loss.is_none() ? loss_named(training.loss) : Loss{traced};
  return without_gil([&, poll = signal_check()] {
    return new Coach(std::move(network), training, chosen, Settings(options), poll);
  });
}

}  // namespace

void bind_trainer(nb::module_& module) {
  bind_settings(module);
  const auto released = nb::call_guard<WithoutGil>();
  nb::class_<Coach>(module, "Trainer")
      .def_static(
          "open",
          [](const nb::bytes& model, bool is_path, const Training& training, const nb::object& loss,
             const Options& options) {
            const std::string given = raw(model);
            auto network = may_trace([&] {
              return open_network(is_path ? ModelFile::open(given) : ModelFile::copy_of(given),
                                  training, Settings(options));
            });
            return coach_for(std::move(network), training, loss, options);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def_static(
          "trace",
          [](const std::string& name, const NamedTensors& weights,
             const std::vector<std::string>& inputs, const nb::object& build,
             const Training& training, const nb::object& loss, const Options& options) {
            return coach_for(traced_network(name, weights, inputs, in_python(build)), training,
                             loss, options);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("step",
           [](Coach& coach, const NamedTensors& inputs, const Tensor& labels) {
             return may_trace(
                 [&, poll = signal_check()] { return coach.step(inputs, labels, poll); });
           })
      .def("predict",
           [](Coach& coach, const NamedTensors& inputs) {
             return may_trace([&, poll = signal_check()] { return coach.predict(inputs, poll); });
           })
      .def("evaluate",
           [](Coach& coach, const NamedTensors& inputs, const Tensor& labels) {
             return may_trace(
                 [&, poll = signal_check()] { return coach.evaluate(inputs, labels, poll).first; });
           })
      .def("progress",
           [](const Coach& coach) {
             const auto [batches, updates, skipped, scale] =
                 without_gil([&] { return coach.progress(); });
             return nb::make_tuple(batches, updates, skipped, scale);
           })
      .def("save",
           [](const Coach& coach, const nb::bytes& folder, const std::string& position) {
             without_gil([&, path = raw(folder), poll = signal_check()] {
               coach.save(path, position, poll);
             });
           })
      .def("load",
           [](Coach& coach, const nb::bytes& folder) {
             return without_gil(
                 [&, path = raw(folder), poll = signal_check()] { return coach.load(path, poll); });
           })
      .def("export",
           [](const Coach& coach, const nb::bytes& file) {
             may_trace(
                 [&, path = raw(file), poll = signal_check()] { coach.export_onnx(path, poll); });
           })
      .def(
          "borrow",
          [](const Coach& coach, nb::handle array) { return borrow(coach.device(), array); },
          nb::arg("array").none())
      .def(
          "to_device",
          [](const Coach& coach, const Tensor& tensor) {
            return to_device(coach.device(), tensor);
          },
          released)
      .def("weight", &Coach::weight, released)
      .def("share_weight", &Coach::share_weight, released)
      .def("trained", &Coach::trained)
      .def("decline",
           [](Coach& coach, bool is_step, const std::string& reason) {
             without_gil([&, poll = signal_check()] { coach.decline(is_step, reason, poll); });
           })
      .def("place",
           [](const Coach& coach) {
             return nb::make_tuple(coach.mesh().replica, coach.mesh().strategy.data);
           })
      .def("parameters",
           [](const Coach& coach) {
             return without_gil([&, poll = signal_check()] { return coach.parameters(poll); });
           })
      .def("forecast",
           [](const Coach& coach, const Strategy& strategy, const NamedTensors& inputs,
              const Tensor& labels) {
             return may_trace([&] { return coach.forecast(strategy, inputs, labels); });
           })
      .def("explain", &Coach::explain, released)
      .def("stats", &Coach::stats, released);
}

}  // namespace graft
