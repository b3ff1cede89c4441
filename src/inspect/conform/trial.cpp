#include "inspect/conform/trial.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "compile/prepare.h"
#include "compile/select/select.h"
#include "device/region_view.h"
#include "inspect/conform/sample.h"
#include "inspect/conform/worker.h"
#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft::conform {
namespace {

/// Of a conversion, its operand.
Value unconverted(Value value) { return value->is(op::copy) ? value->operands[0] : value; }

Tensor laid_out(const Tensor& plain, const Type& type, const Ints& symbols) {
  Tensor stored(type.dtype, evaluate(type.stored_shape(), symbols));
  type.layout.pack(plain, stored);
  return stored;
}

/// Checks the padding on the way.
Tensor row_major(const Tensor& stored, const Type& type, const Ints& symbols) {
  Tensor plain(type.dtype, evaluate(type.shape, symbols));
  type.layout.unpack(stored, plain);
  if (stored.count() != plain.count() &&
      std::memcmp(laid_out(plain, type, symbols).data(), stored.data(), stored.bytes()) != 0)
    throw failure("the padding of its result, {}, is not all zero bits", type);
  return plain;
}

}  // namespace

Trial::Trial(const Provider& provider, Graph graph) : provider_(provider) {
  announce("answering `supports`");
  const auto is_computed = [](const Node& node) { return !node.is(Op::Kind::leaf); };
  const auto ops = std::ranges::count_if(graph.nodes(), is_computed);
  const bool has_layouts = std::ranges::count(graph.nodes(), &op::copy, &Node::op) > 0;
  // Only in a chain: there it is the fusion that is tested, and not the composite.
  if (ops > 1 && provider.fuses())
    graph = decomposed(graph, [&](const Node& node) {
      std::vector<Known> known;
      judge_new_nodes(*node.graph, known);
      const Answer answer = provider.supports(region_of(node, known));
      return std::holds_alternative<Refusal>(answer) && std::get<Refusal>(answer).wants_parts;
    });

  place(std::move(graph));
  if (refusal_.empty() && !has_layouts) lay_out();
  if (!refusal_.empty()) return;
  fusion_ = fuse(placed_);
  if (ops > 1 && std::ranges::all_of(fusion_.groups, [](const Fusion::Group& group) {
        return group.region.nodes.size() == 1;
      }))
    refusal_ = "it takes these ops only one at a time";
}

const Choice* Trial::ask(const Node& node) {
  Answer answer = provider_.supports(region_of(node, placed_.known));
  if (Offer* offer = std::get_if<Offer>(&answer))
    return &choices_.emplace_back(Choice{&provider_, std::move(offer->terms)});
  if (refusal_.empty())
    refusal_ = sformat("{}: {}", node.op->name, std::get<Refusal>(answer).reason);
  return nullptr;
}

void Trial::place(Graph graph) {
  placed_.graph = std::move(graph);
  judge_new_nodes(placed_.graph, placed_.known);
  placed_.choices.resize(placed_.known.size());
  for (const Node& node : placed_.graph.nodes())
    if (!node.is(Op::Kind::leaf) && placed_.known[node.id] != Known::ahead)
      std::fill_n(placed_.choices.begin() + node.id, node.types.size(), ask(node));
}

void Trial::lay_out() {
  placed_ = select_forms(placed_, stand_in_, {.of_outputs = true});
  const std::vector<int> uses = count_uses(placed_.graph);
  for (const Node& node : placed_.graph.nodes())
    if (const Choice*& choice = placed_.choices[node.id]; choice != nullptr && node.is(op::copy))
      choice = is_used(node, uses) && !node.operands[0]->is(Op::Kind::leaf) ? ask(node) : nullptr;
}

void Trial::prepare(KernelCache& cache) {
  for (const auto& [region, provider] : fusion_.groups) {
    announce("preparing the kernel");
    Step step{.provider = provider, .region = region, .recipe = provider->recipe(region, 0)};
    try {
      step.kernel = provider->prepare(region, step.recipe, cache);
    } catch (const Error& error) {
      throw failure("`prepare` failed, after `supports` had agreed: {}", error.what());
    }
    hold_sizes(*provider, region, placed_.graph.symbols());
    steps_.push_back(std::move(step));
  }
}

std::vector<std::shared_ptr<const Kernel>> Trial::kernels() const {
  std::vector<std::shared_ptr<const Kernel>> kernels;
  for (const Step& step : steps_) kernels.push_back(step.kernel);
  return kernels;
}

bool Trial::admits(const Ints& symbols) const {
  return std::ranges::all_of(placed_.graph.symbols().guards(),
                             [&](const Guard& guard) { return guard.holds(symbols); });
}

Launched Trial::run(const Tensors& inputs, const Ints& symbols, Timing timing) const {
  std::map<int, Tensor> computed;
  auto stored = [&](Value value) {
    const Ints shape = evaluate(value.type().stored_shape(), symbols);
    const Value owner = fusion_.owner(value);
    const Values& ports = placed_.graph.inputs();
    Tensor bytes;
    if (computed.contains(owner.id())) {
      bytes = computed.at(owner.id());
    } else if (placed_.known[owner.id()] == Known::ahead) {
      fold(owner, bytes = Tensor(owner.dtype(), evaluate(owner.type().stored_shape())));
    } else {
      const auto port = std::ranges::find(ports, unconverted(owner)) - ports.begin();
      bytes = laid_out(inputs.at(port), owner.type(), symbols);
    }
    return carve(bytes, 0, value.dtype(), shape);
  };

  Launched all;
  for (const Step& step : steps_) {
    Tensors operands;
    for (const Value input : step.region.inputs) operands.push_back(stored(input));
    const Launched launched = launch(step, operands, symbols, timing);
    for (size_t i = 0; i < launched.outputs.size(); ++i)
      computed[step.region.outputs[i].id()] = launched.outputs[i];
    if (launched.status.site != 0) all.status = launched.status;
  }
  for (const Output& output : placed_.graph.outputs)
    all.outputs.push_back(row_major(stored(output.value), output.value.type(), symbols));
  return all;
}

}  // namespace graft::conform
