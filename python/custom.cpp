#include "custom.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "builder.h"
#include "gil.h"
#include "inspect/conform/cases.h"
#include "ops/custom.h"

namespace graft {
namespace {

namespace nb = nanobind;

/// Python keeps the function itself, since the registry outlives the interpreter.
Custom::Rule rule_in_python(const std::string& name, const std::string& rule) {
  return [=](const Values& values, const std::vector<double>& settings) {
    const Build build = [&] {
      const nb::gil_scoped_acquire locked;
      return in_python(nb::module_::import_("graft._custom").attr("rule_of")(name, rule, settings));
    }();
    return build(values[0].graph(), values);
  };
}

/// `functions` names the rules that are not formulas. Gives the name as it is registered.
std::string register_in_python(const std::map<std::string, std::string>& texts,
                               const std::vector<std::string>& functions) {
  const auto text = [&](const char* key) { return texts.contains(key) ? texts.at(key) : ""; };
  Custom op({text("name"), text("signature"), text("decomposition"), text("type_rule"),
             text("gradient"), text("vector_kernel"), text("group_kernel"), text("example")});
  const std::string name = op.texts.name;
  for (const std::string& rule : functions)
    (rule == "gradient"    ? op.gradient
     : rule == "type_rule" ? op.type_rule
                           : op.decomposition) = rule_in_python(name, rule);
  register_custom(std::move(op));
  return name;
}

/// Its own name, its operands, and its attributes: each with a default, and whether that is whole.
using Signature = std::tuple<std::string, std::vector<std::string>,
                             std::vector<std::tuple<std::string, double, bool>>>;

std::optional<Signature> signature_of(const std::string& name) {
  const std::shared_ptr<const Custom> op = find_custom(name);
  if (!op) return std::nullopt;
  Signature signature{op->texts.name, op->operands, {}};
  for (const auto& [key, fallback, is_whole] : op->settings)
    std::get<2>(signature).emplace_back(key, fallback, is_whole);
  return signature;
}

/// For each provider: its name, the verdict, and why.
auto check(const std::string& name, const Options& options) {
  constexpr std::array results = {"passed", "failed", "unsupported"};
  return may_trace([&] {
    const Settings settings(options);
    conform::Bench bench(settings);
    std::vector<std::tuple<std::string, std::string, std::string>> verdicts;
    for (const auto& provider : bench.device->providers()) {
      const conform::Verdict verdict = conform::check_custom(name, *provider, bench.cache);
      verdicts.emplace_back(provider->name, results.at(static_cast<size_t>(verdict.result)),
                            verdict.detail);
    }
    return verdicts;
  });
}

}  // namespace

void bind_custom(nb::module_& module) {
  module.def("register_op", &register_in_python);
  module.def("custom_signature", &signature_of);
  module.def("check_custom", &check);
  module.def("load_custom_ops", [](const Options& options) {
    without_gil([&] { load_custom_ops(Settings(options)); });
  });
  module.def("apply_custom", [](const std::string& name, const Values& operands,
                                const std::vector<double>& settings) {
    return apply_custom(*CustomCall{name}.definition(), operands, settings);
  });
}

}  // namespace graft
