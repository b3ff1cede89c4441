#include "function.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.h"
#include "base/error.h"
#include "builder.h"
#include "device/resident.h"
#include "gil.h"
#include "runtime/report.h"
#include "runtime/runner.h"

namespace graft {
namespace {

namespace nb = nanobind;

/// Each as (name, type, axes). An axis is its size, or the name of one that varies.
using Ports = std::vector<
    std::tuple<std::string, std::string, std::vector<std::variant<int64_t, std::string>>>>;

std::vector<Port> as_ports(const Ports& described) {
  std::vector<Port> ports;
  for (const auto& [name, dtype, axes] : described) {
    ports.push_back({name, parse_dtype(dtype).value()});
    for (const auto& axis : axes)
      ports.back().shape.push_back(axis.index() == 0 ? Port::Axis{std::get<0>(axis)}
                                                     : Port::Axis{-1, std::get<1>(axis)});
  }
  return ports;
}

std::vector<Tensor> run(Runner& runner, const std::vector<Tensor>& tensors, bool on_device) {
  std::map<std::string, Tensor> inputs;
  for (size_t i = 0; i < tensors.size(); ++i)
    inputs.emplace(runner.model().inputs.at(i).name, tensors[i]);
  const RunOptions options = run_options(on_device);
  return may_trace([&] { return runner.run(inputs, options); });
}

/// For a function that takes any tensors. Its results stay on the device.
std::vector<Tensor> call(Runner& runner, std::vector<Tensor> tensors) try {
  const RunOptions options = run_options(true);
  return may_trace([&] { return runner.run_stages(std::move(tensors), options); });
} catch (const Error& error) {
  throw error.at(runner.model().name);
}

/// Functions that share a device, and the kernels that it has loaded.
struct Shop {
  std::shared_ptr<Workshop> compiler;
};

void bind_workshop(nb::module_& module) {
  // One op meets many types and ranks, and each takes a Program.
  constexpr size_t most_programs = 1024;
  nb::class_<Shop>(module, "Workshop")
      .def("__init__",
           [](Shop* place, const Options& options) {
             new (place) Shop{std::make_shared<Workshop>(Settings(options))};
           })
      .def("function",
           [](const Shop& shop, const std::string& name, const std::vector<std::string>& inputs,
              const nb::object& build) {
             return new Runner(traced_model(name, open_ports(inputs), {}, in_python(build)),
                               shop.compiler, most_programs);
           })
      .def(
          "to_device",
          [](const Shop& shop, const Tensor& tensor) {
            return to_device(shop.compiler->device(), tensor);
          },
          nb::call_guard<WithoutGil>())
      .def(
          "borrow",
          [](const Shop& shop, nb::handle array) { return borrow(shop.compiler->device(), array); },
          nb::arg("array").none());
  module.def("save_traced", [](const nb::bytes& path, const std::vector<std::string>& inputs,
                               const nb::object& build, const std::vector<Tensor>& examples) {
    write_file(raw(path), traced_onnx(open_ports(inputs), in_python(build), examples));
  });
}

void watch_forks() {
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function([] {
        ++Traffic::forks;
        Traffic::wait_for(Traffic::runs, Traffic::own_runs);
      }),
      nb::arg("after_in_parent") = nb::cpp_function([] { --Traffic::forks; }),
      nb::arg("after_in_child") = nb::cpp_function([] { Traffic::forks = 0; }));
}

}  // namespace

void bind_function(nb::module_& module) {
  watch_forks();
  nb::class_<Runner>(module, "Function")
      .def("__init__",
           [](Runner* place, const std::string& name, const Ports& inputs,
              const std::vector<std::string>& outputs, const nb::object& build,
              const Options& options) {
             new (place) Runner(traced_model(name, as_ports(inputs), outputs, in_python(build)),
                                Settings(options));
           })
      .def("run", &run)
      .def("call", &call)
      .def(
          "to_device",
          [](Runner& runner, const Tensor& tensor) { return to_device(runner.device(), tensor); },
          nb::call_guard<WithoutGil>())
      .def("has_own_memory", [](Runner& runner) { return runner.device().space() != Space::host; })
      .def("explain",
           [](Runner& runner) {
             return report(runner.last_run().value_or(RunRecord()), runner.device());
           })
      .def("stats", &Runner::stats, nb::call_guard<WithoutGil>());
  bind_workshop(module);
  module.def("option", [](const Options& options, const std::string& name) {
    return Settings(options).value(option_named(name));
  });
  module.def("takes_list", [](const nb::bytes& given) {
    const std::string name = raw(given);
    const auto found = std::ranges::find(option_table(), name, &OptionSpec::name);
    // A misspelt name passes, so that it is the name that is refused. No plugin takes a list.
    return found != option_table().end() ? found->type == OptionSpec::Type::list
                                         : name.find('.') == std::string::npos;
  });
  module.def("warn", &warn);
}

}  // namespace graft
