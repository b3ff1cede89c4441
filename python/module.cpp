// `graft._native`: the C++ API, bound as it is. The package checks arguments before they get here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/file.h"
#include "builder.h"
#include "cluster.h"
#include "custom.h"
#include "function.h"
#include "generator.h"
#include "gil.h"
#include "graft/graft.h"
#include "trainer.h"

namespace graft {
namespace {

namespace nb = nanobind;

/// A model's names need not be UTF-8, nor the messages that quote them.
nb::object decoded(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void raise_as(const std::exception_ptr& thrown, void* error_type) {
  const nb::handle type(static_cast<PyObject*>(error_type));
  auto raise = [&](std::string_view message, bool is_failure) {
    const nb::object error = type(decoded(message));
    error.attr("_is_failure") = is_failure;
    PyErr_SetObject(type.ptr(), error.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    raise("out of host memory", true);
  } catch (const Error& error) {
    raise(error.what(), error.kind() == Error::Kind::failure);
  } catch (const std::exception& error) {
    raise(error.what(), true);
  }
}

void bind_error(nb::module_& module) {
  PyObject* type = PyErr_NewExceptionWithDoc(
      "graft.Error", "Any failure in graft: where, why, and what to try.", nullptr, nullptr);
  nb::handle(type).attr("_is_failure") = false;
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(raise_as, type);
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("as_bfloat16",
           [](const Tensor& words) {
             return Tensor(DType::bf16, words.shape(), words.data(), words.owner());
           })
      .def("shape", &Tensor::shape)
      .def("dtype", [](const Tensor& tensor) { return name(tensor.dtype()); })
      .def("device",
           [](const Tensor& tensor) {
             return tensor.resident() != nullptr ? tensor.resident()->device() : "cpu";
           })
      .def("numpy",
           [](const Tensor& tensor) {
             const nb::object array = to_numpy(without_gil([&] { return tensor.to_host(); }));
             if (is_mapped(tensor.data())) array.attr("setflags")(nb::arg("write") = false);
             return array;
           })
      .def("to_host", &Tensor::to_host, nb::call_guard<WithoutGil>())
      .def("dlpack", &to_dlpack)
      .def("capsule", &to_capsule);
  module.def("view", &view_of);
  module.def("carrier", [](const nb::args& given) {
    auto sizes = nb::cast<Ints>(given);
    sizes.push_back(0);
    return Tensor(DType::u8, sizes);
  });
  module.def("number", [](nb::handle number, std::string_view name) {
    const DType dtype = parse_dtype(name).value();
    if (is_float(dtype)) return tensor_of(dtype, {}, {nb::cast<double>(nb::float_(number))});
    return tensor_of_integers(dtype, {},
                              {static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(number.ptr()))});
  });
  module.def("sample_hash", &sample_hash);
}

void bind_options(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def("set", [](Options& options, const nb::bytes& name,
                     const nb::bytes& value) { options.set(raw(name), raw(value)); })
      .def("load", [](Options& options, const nb::bytes& path) { options.load(raw(path)); });
}

/// Each as (name, type, axes, complex, assigned). An axis is its size, its name or None.
nb::list describe(const std::vector<Port>& ports) {
  nb::list described;
  for (const Port& port : ports) {
    nb::list axes;
    for (const Port::Axis& axis : port.shape) {
      if (axis.size >= 0) {
        axes.append(axis.size);
      } else {
        axes.append(axis.name.empty() ? nb::none() : decoded(axis.name));
      }
    }
    described.append(
        nb::make_tuple(decoded(port.name), name(port.dtype), axes, port.complex, port.assigned));
  }
  return described;
}

Session open_file(const nb::bytes& path, const Options& options) {
  return without_gil([&, name = raw(path)] { return Session(name, options); });
}

Session open_bytes(const nb::bytes& model, const Options& options) {
  const std::span bytes(static_cast<const std::byte*>(model.data()), model.size());
  return without_gil([&] { return Session(bytes, options); });
}

std::vector<Tensor> run_tensors(const Session& session, const std::map<std::string, Tensor>& inputs,
                                bool on_device) {
  const RunOptions options = run_options(on_device);
  return may_trace([&] { return session.run(inputs, options); });
}

nb::list run(const Session& session, const std::map<std::string, Tensor>& inputs) {
  nb::list arrays;
  for (const Tensor& output : run_tensors(session, inputs, false)) arrays.append(to_numpy(output));
  return arrays;
}

/// The usual call: a dict whose values all are of the type `array`, and can be read where they lie.
/// It spares a Python object for each. For any other feed it does nothing, and gives None.
nb::object try_run(const Session& session, nb::handle feed, nb::handle array) {
  if (!PyDict_CheckExact(feed.ptr())) return nb::none();
  std::map<std::string, Tensor> inputs;
  for (const auto [key, value] : nb::borrow<nb::dict>(feed)) {
    std::string name;
    std::optional<Tensor> tensor = value.type().is(array) ? borrow(session, value) : std::nullopt;
    if (!tensor || !nb::try_cast(key, name)) return nb::none();
    inputs.emplace(std::move(name), std::move(*tensor));
  }
  return run(session, inputs);
}

std::vector<Tensor> run_on_device(const Session& session,
                                  const std::map<std::string, Tensor>& inputs) {
  return run_tensors(session, inputs, true);
}

nb::object explain(const Session& session) {
  return decoded(without_gil([&] { return session.explain(); }));
}

void bind_life_cycle(nb::module_& module) {
  using Task = std::shared_future<void>;
  const auto released = nb::call_guard<WithoutGil>();
  nb::class_<Task>(module, "Task")
      .def(
          "wait", [](const Task& task) { task.get(); }, released);
  module.def("initialize", &initialize, released)
      .def("initialize_async", &initialize_async, released);
  module.def("finalize", &finalize, released).def("finalize_async", &finalize_async, released);
  nb::class_<std::stop_source>(module, "Stop")
      .def(nb::init<>())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); })
      .def("guard_this_thread", [](const std::stop_source& stop) { own_stop = stop.get_token(); });
}

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def_static("open_file", &open_file)
      .def_static("open_bytes", &open_bytes)
      .def("inputs", [](const Session& session) { return describe(session.inputs()); })
      .def("outputs", [](const Session& session) { return describe(session.outputs()); })
      .def("borrow", nb::overload_cast<const Session&, nb::handle>(&borrow),
           nb::arg("array").none())
      .def("run", &run)
      .def("try_run", &try_run, nb::arg("feed").none(), nb::arg("array"))
      .def("run_on_device", &run_on_device)
      .def("to_device", &Session::to_device, nb::call_guard<WithoutGil>())
      .def("weight", &Session::weight, nb::call_guard<WithoutGil>())
      .def("open_shared", &Session::open_shared, nb::call_guard<WithoutGil>())
      .def("explain", &explain)
      .def("stats", &Session::stats, nb::call_guard<WithoutGil>());
}

}  // namespace
}  // namespace graft

NB_MODULE(_native, module) {
  // A session that a daemon thread still holds at exit is no leak worth reporting.
  nanobind::set_leak_warnings(false);
  module.attr("version") = graft::version();
  graft::bind_error(module);
  graft::bind_tensor(module);
  graft::bind_options(module);
  graft::bind_life_cycle(module);
  graft::bind_session(module);
  graft::bind_builder(module);
  graft::bind_function(module);
  graft::bind_custom(module);
  graft::bind_trainer(module);
  graft::bind_cluster(module);
  graft::bind_generator(module);
}
