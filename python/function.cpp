#include "function.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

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

class PythonModel : public Model {
 public:
  PythonModel(std::string title, const Ports& ports, std::vector<std::string> results,
              nb::object build)
      : results_(std::move(results)), build_(std::move(build)) {
    name = std::move(title);
    for (const auto& [port, dtype, axes] : ports) {
      inputs.push_back({port, parse_dtype(dtype).value()});
      for (const auto& axis : axes)
        inputs.back().shape.push_back(axis.index() == 0 ? Port::Axis{std::get<0>(axis)}
                                                        : Port::Axis{-1, std::get<1>(axis)});
    }
  }

  std::optional<Pause> translate(Graph& graph, State state) const override {
    Values arguments;
    for (const auto& [variable, item] : state.variables) arguments.push_back(std::get<Value>(item));
    const nb::gil_scoped_acquire held;
    try {
      for (const Value result : build_in_python(build_, graph, arguments))
        graph.outputs.push_back({results_.at(graph.outputs.size()), result});
    } catch (const nb::python_error& error) {
      if (!error.matches(nb::module_::import_("graft").attr("Error"))) throw;
      throw bad_input("{}", nb::str(error.value()).c_str());
    }
    graph.origins = {};
    return std::nullopt;
  }

  void check_unchanged() const override {}

 private:
  std::vector<std::string> results_;
  nb::object build_;
};

/// `fork` waits for a compilation while it holds the GIL, which a translation needs. So Python
/// waits for the runs first. The GIL guards these.
struct {
  int runs = 0, forks = 0;

  static void wait_for(const int& count) {
    while (count > 0) without_gil([] { usleep(200); });
  }
} traffic;

std::vector<Tensor> run(Runner& runner, const std::vector<Tensor>& tensors, bool on_device) {
  std::map<std::string, Tensor> inputs;
  for (size_t i = 0; i < tensors.size(); ++i)
    inputs.emplace(runner.model().inputs.at(i).name, tensors[i]);
  traffic.wait_for(traffic.forks);
  const auto leave = [](int* runs) { --*runs; };
  const std::unique_ptr<int, decltype(leave)> running(&++traffic.runs);
  const RunOptions options{.on_device = on_device, .poll = signal_check()};
  return without_gil([&] { return runner.run(inputs, options); });
}

void watch_forks() {
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function([] {
        ++traffic.forks;
        traffic.wait_for(traffic.runs);
      }),
      nb::arg("after_in_parent") = nb::cpp_function([] { --traffic.forks; }),
      nb::arg("after_in_child") = nb::cpp_function([] { traffic.forks = 0; }));
}

}  // namespace

void bind_function(nb::module_& module) {
  watch_forks();
  nb::class_<Runner>(module, "Function")
      .def("__init__",
           [](Runner* place, const std::string& name, const Ports& inputs,
              const std::vector<std::string>& outputs, const nb::object& build,
              const Options& options) {
             new (place) Runner(std::make_unique<PythonModel>(name, inputs, outputs, build),
                                Settings(options));
           })
      .def("run", &run)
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
  module.def("option", [](const Options& options, const std::string& name) {
    const auto spec = std::ranges::find(option_table(), name, &OptionSpec::name);
    GRAFT_ASSERT(spec != option_table().end());
    return Settings(options).value(*spec);
  });
  module.def("warn", &warn);
}

}  // namespace graft
