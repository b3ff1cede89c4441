#include "runtime/debug/blame.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "compile/precision/modes.h"
#include "runtime/debug/excerpt.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

using Nodes = std::vector<const Node*>;

struct Case {
  Graph graph;
  Tensors inputs;
};

/// The values that these nodes read from others, and those that none of them reads.
std::pair<Values, Values> borders_of(const Nodes& nodes) {
  Values cuts, ends;
  std::set<int> read;
  for (const Node* node : nodes)
    for (const Value x : node->operands)
      if (read.insert(x.id()).second && std::ranges::count(nodes, &x.node()) == 0 &&
          constant_of(x) == nullptr)
        cuts.push_back(x);
  for (const Node* node : nodes)
    for (const Value result : node->results())
      if (!read.contains(result.id())) ends.push_back(result);
  return {cuts, ends};
}

/// `values` are by id, in a graph of fixed sizes.
Case case_of(const Nodes& nodes, const Tensors& values) {
  const auto [cuts, ends] = borders_of(nodes);
  Case part{excerpt(cuts, ends, {})};
  for (const Value cut : cuts) part.inputs.push_back(converted(values[cut.id()], cut.dtype()));
  return part;
}

Nodes computed_in(const Graph& graph) {
  Nodes nodes;
  for (const Node& node : graph.nodes())
    if (!node.is(Op::Kind::leaf)) nodes.push_back(&node);
  return nodes;
}

/// The user's device, under options that vary.
class Bench {
 public:
  Bench(Settings given, Oracle& oracle) : settings(std::move(given)), oracle_(oracle) {}

  std::optional<Mismatch> try_out(const Case& part, const Assignments& switches = {}) const try {
    Settings changed = settings;
    changed.switches = switches;
    Compiler compiler(changed);
    const Leniency leniency{.narrowest = settings.precision == "keep"
                                             ? DType::f64
                                             : mode_named(settings.precision).half};
    return oracle_.judge(part.graph, part.inputs,
                         run_once(compiler.compile(part.graph), part.inputs), leniency);
  } catch (const Error&) {
    return std::nullopt;
  }

  /// The first node that fails by itself, or the first such part of it.
  std::optional<Finding> find_node(const Case& whole) const {
    const Tensors values = oracle_.all_values(whole.graph, whole.inputs);
    for (const Node* node : computed_in(whole.graph)) {
      Case part = case_of({node}, values);
      const std::optional<Mismatch> found = try_out(part);
      if (!found || found->is_overflow) continue;
      if (node->is(Op::Kind::composite)) {
        Rebuild pass(part.graph);
        const Case pieces{pass.run([&](const Node& each) {
                            return each.is(Op::Kind::composite)
                                       ? each.op->decompose(each.attrs, pass.operands(each))
                                       : pass.copy(each);
                          }),
                          part.inputs};
        if (std::optional<Finding> deeper = find_node(pieces)) return deeper;
      }
      return Finding{failure("its {} is wrong on '{}': run by itself, it gives {}", node->op->name,
                             settings.device, found->told(oracle_.name()))
                         .at(node->label()),
                     Reproducer::of(part.graph, part.inputs, settings)};
    }
    return std::nullopt;
  }

  /// The fewest neighbours that fail together, and the switch that mends them.
  std::optional<Finding> find_fusion(const Case& whole) const {
    const Tensors values = oracle_.all_values(whole.graph, whole.inputs);
    Nodes nodes = computed_in(whole.graph);
    std::optional<Mismatch> found = nodes.size() > 1 ? try_out(whole) : std::nullopt;
    if (!found) return std::nullopt;
    for (int64_t run = std::ssize(nodes) / 2; run > 0; run /= 2)
      for (int64_t first = 0; first + run <= std::ssize(nodes) && run < std::ssize(nodes);) {
        Nodes fewer = nodes;
        fewer.erase(fewer.begin() + first, fewer.begin() + first + run);
        const std::optional<Mismatch> still = try_out(case_of(fewer, values));
        still ? void((nodes = fewer, found = still)) : void(first += run);
      }
    const Case part = case_of(nodes, values);
    std::vector<std::string> labels;
    for (const Node* node : nodes)
      if (std::ranges::count(labels, node->label()) == 0) labels.push_back(node->label());
    Error error = failure("each node is right by itself on '{}', but fused they give {}",
                          settings.device, found->told(oracle_.name()))
                      .at(join(labels, " and "));
    for (const Switch& each : all_switches())
      if (each.group == "fusions" && !try_out(part, {{each.name, "off"}})) {
        error = error.remedy(sformat("switches={}=off", each.name));
        break;
      }
    return Finding{error, Reproducer::of(part.graph, part.inputs, settings)};
  }

  Settings settings;

 private:
  Oracle& oracle_;
};

Bench bench_for(const Settings& settings, Oracle& oracle) {
  Bench bench(plain_settings(settings, settings.device), oracle);
  bench.settings.optimization = 2;
  // As in the run that is being checked, no part may leave the device for being small.
  bench.settings.debugging.diff = oracle.name();
  return bench;
}

}  // namespace

Finding blame(const Launched& launched, const Mismatch& mismatch, const Settings& settings,
              Oracle& oracle) {
  const Step& step = launched.scene.step;
  Case whole;
  whole.graph = excerpt(step.region.inputs, step.region.outputs, launched.scene.binding.symbols,
                        [&](size_t i) -> const Tensor* {
                          if (std::ranges::count(step.region.weights, step.region.inputs[i]) > 0)
                            return &launched.inputs[i];
                          whole.inputs.push_back(launched.inputs[i]);
                          return nullptr;
                        });
  Bench bench = bench_for(settings, oracle);
  if (&step.provider->device != launched.scene.binding.program->device)
    bench.settings = plain_settings(bench.settings, step.provider->device.name());
  bench.settings.provider = step.provider->kind_name();
  // Kept as they are, halves are computed wide where the device can, and so by other kernels.
  for (const auto search : {&Bench::find_node, &Bench::find_fusion})
    for (const std::string& precision : {std::string("keep"), settings.precision}) {
      bench.settings.precision = precision;
      if (std::optional<Finding> finding = (bench.*search)(whole)) return std::move(*finding);
      if (settings.precision == "keep") break;
    }

  std::vector<std::string_view> ops;
  for (const Node* node : step.region.nodes) ops.push_back(node->op->name);
  return {
      failure("its kernel ({}) is wrong on '{}': it gives {}. Compiled by itself it is right, so "
              "look at its layouts, and at what runs before it",
              join(ops), step.provider->device.name(), mismatch.told(oracle.name()))
          .at(step.region.anchor->label())};
}

Finding blame(const Overflow& overflow, const Graph& source, const Tensors& inputs,
              const Ints& symbols, const Settings& settings, Oracle& oracle) {
  // A node that only follows its neighbours into fp16 needs some of those.
  constexpr int most_layers = 4;
  Bench bench = bench_for(settings, oracle);
  bench.settings.precision = settings.precision;
  Nodes nodes;
  for (const Node& node : source.nodes()) {
    if (node.is(Op::Kind::collective)) return {overflow.error()};
    if (!node.is(Op::Kind::leaf) &&
        std::ranges::find_first_of(node.origins, overflow.origins) != node.origins.end())
      nodes.push_back(&node);
  }
  for (int layer = 0; layer < most_layers && !nodes.empty(); ++layer) {
    const auto [cuts, ends] = borders_of(nodes);
    Case part{excerpt(cuts, ends, symbols)};
    if (!cuts.empty()) part.inputs = oracle.run(excerpt(source.inputs(), cuts, symbols), inputs);
    if (bench.try_out(part))
      return {overflow.error(), Reproducer::of(part.graph, part.inputs, bench.settings)};
    for (const Value cut : cuts)
      if (!cut->is(Op::Kind::leaf) && std::ranges::count(nodes, &cut.node()) == 0)
        nodes.push_back(&cut.node());
  }
  return {overflow.error()};
}

}  // namespace graft
