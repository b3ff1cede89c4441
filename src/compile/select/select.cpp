// Layouts spread from the kernels that want them: forward, backward, and forward again. The ways
// that they make possible then form a `Puzzle`.
#include "compile/select/select.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/hash.h"
#include "compile/select/convert.h"
#include "compile/select/grain.h"
#include "compile/select/puzzle.h"
#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// For one tensor. Real models have three at most.
constexpr size_t most_layouts = 5;

/// The position of an item in a list, which gets it if it is new.
template <class T>
int number_of(std::vector<T>& items, const T& item) {
  const auto position = std::ranges::find(items, item) - items.begin();
  if (position == std::ssize(items)) items.push_back(item);
  return static_cast<int>(position);
}

/// By value id: the half that an f32 tensor is cast to, if it is only moved and so cast.
std::vector<std::optional<DType>> find_fates(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<std::optional<DType>> fates(uses.size());
  auto meet = [&](Value value, DType dtype) {
    std::optional<DType>& fate = fates[value.id()];
    fate = fate.value_or(dtype) == dtype && value.dtype() == DType::f32 ? dtype : DType::f32;
  };
  for (const Output& output : graph.outputs) meet(output.value, DType::f32);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!is_used(*node, uses)) continue;
    for (const Value operand : node->operands)
      meet(operand, node->is(op::cast)             ? node->type().dtype
                    : node->is(Op::Kind::movement) ? fates[node->id].value_or(DType::f32)
                                                   : DType::f32);
  }
  for (std::optional<DType>& fate : fates)
    if (fate && !is_half(*fate)) fate.reset();
  return fates;
}

class Selector {
 public:
  Selector(const Placed& old, Placer& placer, const Freedom& freedom)
      : old_(old),
        placer_(placer),
        freedom_(freedom),
        values_(old.known.size()),
        pass_(old.graph) {}

  Placed run() {
    find_leeway();
    const auto spread_at = [&](const Node* node) { spread(*node); };
    std::ranges::for_each(nodes_, spread_at);
    for (const Output& output : old_.graph.outputs)
      if (const auto layout = end_for(output).form.layout) suggest(output.value, *layout);
    std::for_each(nodes_.rbegin(), nodes_.rend(), spread_at);
    std::ranges::for_each(nodes_, spread_at);
    pick();

    new_.graph = pass_.run([&](const Node& node) { return rebuild(node); },
                           [&](const Output& output) {
                             return convert(output.value, end_for(output), [&] {
                               return sformat("the output '{}' is row-major {}", output.name,
                                              output.value.dtype());
                             });
                           });
    // A node may have lost its readers on the way, and `Placed` gives such a one no provider.
    const std::vector<int> uses = count_uses(new_.graph);
    for (const Node& node : new_.graph.nodes())
      if (!is_used(node, uses))
        std::fill_n(new_.choices.begin() + node.id, node.types.size(), nullptr);
    return std::move(new_);
  }

 private:
  struct State {
    Value value;
    uint64_t shape = 0;        ///< Its hash.
    std::vector<int> layouts;  ///< Those that suit its writer or a reader. The first wins a tie.
    End given;
    // Of a node's first result.
    std::optional<DType> other_dtype;
    const std::vector<Way>* ways = nullptr;
    const Way* way = nullptr;
  };

  State& state(Value value) { return values_[value.id()]; }
  bool is_computed(Value value) const { return old_.known[value.id()] == Known::at_run_time; }

  End end_for(const Output& output) const {
    return {{output.value.dtype(), freedom_.of_outputs ? std::nullopt : std::optional(Layout())}};
  }

  void find_leeway() {
    const std::vector<std::optional<DType>> fates = find_fates(old_.graph);
    for (const Node& node : old_.graph.nodes()) {
      for (const Value result : node.results()) {
        State& own =
            state(result) = {.value = result, .given = {{result.dtype(), result.type().layout}}};
        for (const Size& size : result.shape()) own.shape = hash_mix(own.shape + 1, size.hash());
      }
      const Choice* choice = old_.choices[node.id];
      if (node.is(Op::Kind::leaf)) suggest(node, node.type().layout);
      if (choice == nullptr) continue;
      nodes_.push_back(&node);
      if (choice->exile != Exile::none || !is_computed(node) || node.operands.empty()) continue;
      std::optional<DType>& other = state(node).other_dtype;
      const DType dtype = node.type().dtype;
      if (node.is(Op::Kind::movement)) other = fates[node.id];
      if (node.is(Op::Kind::contraction) && is_half(dtype) && freedom_.to_widen(node))
        other = DType::f32;
      if (node.is(op::cast) && state(node.operands[0]).other_dtype == dtype) other = dtype;
    }
  }

  void suggest(Value value, const Layout& layout) {
    std::vector<int>& layouts = state(value).layouts;
    if (!is_computed(value) || layouts.size() == most_layouts) return;
    number_of(layouts, number_of(layouts_, layout));
    std::sort(layouts.begin() + 1, layouts.end());  // More nodes then look alike.
  }

  /// Finds the node's ways for what is known of its neighbours, and tells them of its layouts.
  void spread(const Node& node) {
    Values ports = node.operands;
    std::ranges::copy(node.results(), std::back_inserter(ports));
    State& own = state(node);
    // Nodes share a choice only if providers cannot tell them apart.
    std::vector<int> looks = {own.other_dtype ? static_cast<int>(*own.other_dtype) : -1};
    for (const Value port : ports) {
      looks.push_back(-1 - static_cast<int>(old_.known[port.id()]));
      std::ranges::copy(state(port).layouts, std::back_inserter(looks));
    }
    std::vector<Way>& ways = ways_[{old_.choices[node.id], std::move(looks)}];
    if (own.ways == &ways) return;
    if (ways.empty()) {
      Leeway leeway{.dtype = own.other_dtype};
      for (const Value port : ports) {
        std::vector<Layout>& layouts = leeway.layouts.emplace_back();
        for (const int number : state(port).layouts) layouts.push_back(layouts_[number]);
      }
      ways = find_ways(node, old_, leeway, placer_);
    }
    own.ways = &ways;
    for (const Way& way : ways)
      for (size_t i = 0, count = way.operands.size(); i < ports.size(); ++i)
        if (const auto& layout = (i < count ? way.operands[i] : way.results[i - count]).layout)
          suggest(ports[i], *layout);
  }

  int number(const End& end) { return number_of(ends_, end); }

  Puzzle::Task task_for(const Node& node) {
    Puzzle::Task task;
    for (const Value operand : node.operands)
      if (is_computed(operand)) task.reads.push_back(operand.id());
    for (const Value result : node.results()) task.writes.push_back(result.id());
    std::vector<Puzzle::Way>& ways = numbered_[state(node).ways];
    for (const Way& way : std::span(*state(node).ways).subspan(ways.size())) {
      Puzzle::Way& numbered = ways.emplace_back(Puzzle::Way{way.seconds});
      for (size_t i = 0; i < way.operands.size(); ++i)
        if (is_computed(node.operands[i])) numbered.takes.push_back(number(reading(node, way, i)));
      for (size_t i = 0; i < way.results.size(); ++i)
        numbered.gives.push_back(number(writing(node, way, i)));
    }
    task.ways = ways;
    return task;
  }

  uint64_t key_of(Value value, int from, int to) {
    return hash_mix(state(value).shape, static_cast<uint64_t>(from) << 32 | to);
  }

  double price(Value value, int given, int taken) {
    const Form &from = ends_[given].form, &to = ends_[taken].form;
    if (from.dtype == to.dtype && (!to.layout || from.layout == to.layout)) return 0;
    const auto [known, is_new] = prices_.try_emplace(key_of(value, given, taken));
    if (is_new) known->second = conversion_seconds(value, ends_[given], ends_[taken], placer_);
    return known->second;
  }

  void pick() {
    Puzzle puzzle{.conversion = [&](int id, int given, int taken) {
      return price(values_[id].value, given, taken);
    }};
    for (const Node* node : nodes_) puzzle.tasks.push_back(task_for(*node));
    // Leaves come before their readers, and outputs after their writers.
    std::vector<Puzzle::Task> leaves;
    for (const Node& node : old_.graph.nodes())
      if (node.is(Op::Kind::leaf) && is_computed(node))
        leaves.push_back({.writes = {node.id}, .ways = {{.gives = {number(state(node).given)}}}});
    puzzle.tasks.insert(puzzle.tasks.begin(), leaves.begin(), leaves.end());
    for (const Output& output : old_.graph.outputs)
      if (is_computed(output.value))
        puzzle.tasks.push_back({{output.value.id()}, {}, {{.takes = {number(end_for(output))}}}});

    const std::vector<int> picks = solve(puzzle);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      State& own = state(*nodes_[i]);
      own.way = &(*own.ways)[picks[leaves.size() + i]];
    }
  }

  /// Gives the nodes that were just added their provider.
  void assign(const Choice* choice) {
    judge_new_nodes(pass_.graph(), new_.known);
    new_.choices.resize(new_.known.size(), choice);
  }

  bool is_mere_view(Value old, const Node& copy) {
    const Type &from = copy.operands[0].type(), &to = copy.type();
    const auto [known, is_new] = views_.try_emplace(
        key_of(old, number_of(layouts_, from.layout), number_of(layouts_, to.layout)));
    if (is_new) known->second = have_same_bytes(from, to);
    return known->second;
  }

  template <class Why>
  Value convert(Value old, const End& to, Why why) {
    Value value = pass_[old];
    for (const Type& type : conversion_steps(value.type(), to.form)) {
      const Node& step = add_step(value, type);
      value = step;
      if (step.id < std::ssize(new_.choices)) continue;
      assign(nullptr);
      if (new_.known[step.id] == Known::ahead) continue;
      new_.choices[step.id] = &place_step(step, new_.known, state(old).given, to, placer_);
      if (step.is(op::cast) || !is_mere_view(old, step)) new_.reasons[step.id] = why();
    }
    return value;
  }

  static std::string why_converted(const Node& reader, const Way& way, size_t operand) {
    const Provider& provider = *way.choice.provider;
    if (way.operands[operand].dtype != reader.operands[operand].dtype() || way.op == nullptr)
      return sformat("{} leads only to work in {}", reader.label(), way.operands[operand].dtype);
    if (way.choice.terms.results.empty())
      return sformat("it costs least before {}, which takes any layout", reader.label());
    return sformat("{}/{} takes it so for {}", provider.device.name(), provider.name,
                   reader.label());
  }

  Values rebuild(const Node& node) {
    const Way* way = state(node).way;
    Values operands = pass_.operands(node);
    Types types = node.types;
    for (size_t i = 0; i < operands.size() && way != nullptr; ++i)
      operands[i] = convert(node.operands[i], reading(node, *way, i),
                            [&] { return why_converted(node, *way, i); });
    for (size_t i = 0; i < types.size() && way != nullptr; ++i) {
      state(Value(node, static_cast<int>(i))).given = writing(node, *way, i);
      types[i] = {way->results[i].dtype, types[i].shape, way->results[i].layout.value()};
    }
    if (way != nullptr && way->op == nullptr) return operands;

    const Node& added = pass_.graph().add(way != nullptr ? *way->op : *node.op, std::move(operands),
                                          node.attrs, std::move(types));
    if (added.id < std::ssize(new_.choices)) return added.results();
    assign(way != nullptr ? &kept(*way) : nullptr);
    // A converted operand is judged otherwise, but who computes this node is settled.
    std::fill_n(new_.known.begin() + added.id, added.types.size(), old_.known[node.id]);
    return added.results();
  }

  const Choice& kept(const Way& way) {
    const Choice*& choice = kept_[&way];
    if (choice == nullptr) choice = &placer_.keep(way.choice);
    return *choice;
  }

  const Placed& old_;
  Placer& placer_;
  const Freedom& freedom_;
  std::vector<State> values_;
  std::vector<const Node*> nodes_;  ///< Those that a provider computes.
  std::vector<Layout> layouts_;
  std::vector<End> ends_;
  std::map<std::pair<const Choice*, std::vector<int>>, std::vector<Way>> ways_;
  std::unordered_map<uint64_t, double> prices_;
  std::unordered_map<uint64_t, bool> views_;
  std::map<const std::vector<Way>*, std::vector<Puzzle::Way>> numbered_;
  std::map<const Way*, const Choice*> kept_;
  Rebuild pass_;
  Placed new_;
};

}  // namespace

Placed select_forms(const Placed& placed, Placer& placer, const Freedom& freedom) {
  return Selector(placed, placer, freedom).run();
}

}  // namespace graft
