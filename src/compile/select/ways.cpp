#include "compile/select/ways.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "compile/cost.h"
#include "compile/select/grain.h"
#include "compile/sketch.h"
#include "ops/elementwise.h"
#include "ops/widening.h"

namespace graft {
namespace {

constexpr double launch_seconds = 2e-6;

/// Only their ratio matters much, so a device that gives none is taken for a small processor.
graft_speeds speeds_of(const Device& device) {
  const graft_speeds& given = device.description().speeds;
  return given.flops > 0 && given.memory_bytes > 0 ? given : graft_speeds{1e11, 1e10};
}

class Finder {
 public:
  Finder(const Node& node, const Placed& placed, const Leeway& leeway, const Placer& placer)
      : node_(node), placed_(placed), leeway_(leeway), placer_(placer), op_(node.op) {
    for (const Value operand : node.operands)
      operands_.push_back({operand.dtype(), operand.shape()});
    for (const Type& type : node.types) results_.push_back({type.dtype, type.shape});
  }

  std::vector<Way> run() {
    const Choice& first = *placed_.choices[node_.id];
    add_all(first);
    for (const Provider* rival : first.rivals) ask_anew(*rival);
    if (leeway_.dtype) {
      retype(*leeway_.dtype);
      node_.is(op::cast) ? add_free(first) : ask_anew(*first.provider);
    }
    for (size_t i = 0; i < ways_.size() && ways_.size() > 1; ++i)
      ways_[i].seconds = seconds(ways_[i]) * (1 + 1e-6 * static_cast<double>(i));
    return std::move(ways_);
  }

 private:
  void retype(DType dtype) {
    results_[0].dtype = dtype;
    if (node_.is(Op::Kind::contraction)) {
      op_ = widening_form(*op_);
      return;
    }
    for (Type& operand : operands_) operand.dtype = dtype;
    if (node_.is(op::cast)) op_ = nullptr;
  }

  std::optional<Choice> ask(const Provider& provider, const Types& operands,
                            const std::vector<Layout>& results = {}) const {
    Answer answer =
        placer_.ask(provider, Sketch(node_, placed_.known, *op_, operands, results).region());
    Offer* offer = std::get_if<Offer>(&answer);
    if (offer == nullptr) return std::nullopt;
    const Choice& first = *placed_.choices[node_.id];
    return Choice{&provider, std::move(offer->terms), first.exile, first.reason, offer->cost};
  }

  void ask_anew(const Provider& provider) {
    if (const std::optional<Choice> choice = ask(provider, operands_)) add_all(*choice);
  }

  void add_all(const Choice& choice) {
    if (choice.terms.results.empty()) return add_free(choice);
    add_terms(choice);
    if (!choice.provider->fuses()) probe(*choice.provider);
  }

  void add(const Choice& choice, const std::vector<std::optional<Layout>>& operands,
           const std::vector<Layout>& results) {
    Way way{op_, choice};
    for (size_t i = 0; i < operands_.size(); ++i)
      way.operands.push_back(
          {operands_[i].dtype, i < operands.size() ? operands[i] : std::nullopt});
    for (size_t i = 0; i < results_.size(); ++i)
      way.results.push_back({results_[i].dtype, i < results.size() ? results[i] : Layout()});
    auto asks_no_more = [](const Form& a, const Form& b) {
      return a == b || (a.dtype == b.dtype && !a.layout);
    };
    if (std::ranges::none_of(ways_, [&](const Way& other) {
          return std::ranges::equal(other.operands, way.operands, asks_no_more) &&
                 other.results == way.results && other.choice.cost <= choice.cost;
        }))
      ways_.push_back(std::move(way));
  }

  void add_terms(const Choice& choice) {
    std::vector<std::optional<Layout>> operands;
    for (const Terms::Operand& operand : choice.terms.operands) operands.push_back(operand.layout);
    add(choice, operands, choice.terms.results);
  }

  /// A provider that brings its own kernels is shown each layout that a neighbour has, on all the
  /// tensors of that neighbour's shape.
  void probe(const Provider& provider) {
    std::vector<Type> shown;
    for (size_t port = 0; port < leeway_.layouts.size(); ++port)
      for (const Layout& layout : leeway_.layouts[port]) {
        const Shape& shape =
            (port < operands_.size() ? operands_[port] : results_[port - operands_.size()]).shape;
        const Type type{.shape = shape, .layout = layout};
        if (layout.is_plain() || std::ranges::count(shown, type) > 0) continue;
        shown.push_back(type);
        Types operands = operands_;
        std::vector<Layout> results;
        for (Type& each : operands) each.layout = each.shape == shape ? layout : Layout();
        for (const Type& each : results_)
          results.push_back(each.shape == shape ? layout : Layout());
        if (const std::optional<Choice> choice = ask(provider, operands, results))
          add_terms(*choice);
      }
  }

  /// Whether a kernel walks this operand as it walks its domain. The others lie as they like.
  bool is_walked(size_t i) const {
    const Value operand = node_.operands[i];
    const Known known = placed_.known[operand.id()];
    if (node_.is(Op::Kind::elementwise))
      return operand.shape() == node_.type().shape && known != Known::cheaper_to_compute &&
             !is_literal(operand);
    if (known != Known::at_run_time) return false;
    if (node_.is(Op::Kind::movement)) return operand.rank() == node_.operands[0].rank();
    return i == 0 && operand.rank() == node_.type().rank();
  }

  /// A provider with no terms takes any layout. A way for each, in which nothing is read across
  /// the grain, leaves all other changes of layout to conversions, where they are seen and priced.
  void add_free(const Choice& choice) {
    if (is_anchor(node_)) return add(choice, {}, {});
    const std::vector<Layout>& wanted = leeway_.layouts[operands_.size()];
    std::vector<Layout> layouts;
    for (size_t i = 0; i < operands_.size(); ++i)
      if (is_walked(i)) std::ranges::copy(leeway_.layouts[i], std::back_inserter(layouts));
    const bool moves =
        node_.is(Op::Kind::movement) || (node_.is(Op::Kind::gather) && !is_walked(0));
    if (layouts.empty()) layouts.emplace_back();
    if (!moves) std::ranges::copy(wanted, std::back_inserter(layouts));

    for (const Layout& layout : layouts) {
      std::vector<std::optional<Layout>> operands(operands_.size());
      for (size_t i = 0; i < operands.size(); ++i)
        if (is_walked(i)) operands[i] = layout;
      add(choice, operands, {layout_after(node_, layout)});
      for (const Layout& result : wanted)
        if (moves && keeps_grain(node_, layout, result)) add(choice, operands, {result});
    }
  }

  double seconds(const Way& way) const {
    if (way.op == nullptr) return 0;
    Types tensors;
    for (size_t i = node_.is(Op::Kind::gather) ? 1 : 0; i < operands_.size(); ++i)
      tensors.push_back(
          {way.operands[i].dtype, operands_[i].shape, way.operands[i].layout.value_or(Layout())});
    for (size_t i = 0; i < results_.size(); ++i)
      tensors.push_back({way.results[i].dtype, results_[i].shape, way.results[i].layout.value()});
    const Device& device = way.choice.provider->device;
    const double arithmetic = is_anchor(node_) ? seconds_for(node_, speeds_of(device)) : 0;
    return way.choice.cost * (seconds_to_pass(placed_.graph, tensors, device) + arithmetic);
  }

  const Node& node_;
  const Placed& placed_;
  const Leeway& leeway_;
  const Placer& placer_;
  // What is being asked about.
  const Op* op_;
  Types operands_, results_;
  std::vector<Way> ways_;
};

}  // namespace

std::vector<Way> find_ways(const Node& node, const Placed& placed, const Leeway& leeway,
                           const Placer& placer) {
  return Finder(node, placed, leeway, placer).run();
}

double seconds_to_pass(const Graph& graph, const Types& tensors, const Device& device) {
  double bytes = 0;
  for (const Type& type : tensors) {
    const Ints shape = evaluate(type.shape, graph.symbols().hints());
    bytes += at_hints(graph, Type{type.dtype, shape_of(shape), type.layout}.bytes());
  }
  return launch_seconds + bytes / speeds_of(device).memory_bytes;
}

}  // namespace graft
