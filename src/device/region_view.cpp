#include "device/region_view.h"

#include <algorithm>

namespace graft {

static_assert(static_cast<int>(DType::f64) == GRAFT_F64 && alignment == GRAFT_ALIGNMENT);

RegionView::RegionView(const Region& region, std::optional<std::span<const int64_t>> symbols)
    : symbols_(symbols) {
  view.size = sizeof view;
  view.input_count = region.inputs.size();
  view.inputs = add(region.inputs);
  for (const Node* node : region.nodes) {
    std::vector<graft_attribute>& attributes = attributes_.emplace_back();
    for (size_t i = 0; i < node->attrs.size(); ++i)
      attributes.push_back(describe(node->op->attributes[i].first, node->attrs[i]));
    node_list_.push_back(&nodes_.emplace_back(graft_node{
        sizeof(graft_node), node->op->name.data(), node->operands.size(), node->types.size(),
        attributes.size(), add(node->operands), add(node->results()), attributes.data()}));
  }
  view.output_count = region.outputs.size();
  view.outputs = add(region.outputs);
  view.node_count = node_list_.size();
  view.nodes = node_list_.data();
  view.value_count = values_.size();
  view.values = values_.data();
  for (const Value weight : region.weights) by_id_.at(weight.id()).weight = fingerprint(weight) | 1;
}

void RegionView::show_weights(const Region& region) {
  const Folded shared = fold_shared(region.weights);
  for (const Value weight : region.weights) {
    weights_.emplace_back(weight.dtype(), evaluate(weight.type().stored_shape()));
    fold(weight, weights_.back(), shared);
    by_id_.at(weight.id()).constant = weights_.back().data();
  }
}

Ints RegionView::bound(const Shape& shape) const {
  if (symbols_) return evaluate(shape, *symbols_);
  Ints sizes;
  for (const Size& size : shape)
    sizes.push_back(size.is_constant() ? size.constant() : GRAFT_VARIES);
  return sizes;
}

const graft_value* const* RegionView::add(const Values& values) {
  ValueList& list = lists_.emplace_back();
  for (const Value value : values) {
    const auto [entry, is_new] = by_id_.try_emplace(value.id());
    if (is_new) {
      entry->second = describe(value);
      values_.push_back(&entry->second);
    }
    list.push_back(&entry->second);
  }
  return list.data();
}

graft_value RegionView::describe(Value value) {
  graft_value described{sizeof described, values_.size(), static_cast<graft_dtype>(value.dtype()),
                        value.shape().size(), keep(bound(value.shape()))};
  if (const Layout& layout = value.type().layout; !layout.is_plain()) {
    Ints axes;
    Ints sizes;
    for (const Layout::Block& block : layout.blocks()) {
      axes.push_back(block.axis);
      sizes.push_back(block.size);
    }
    described.layout = {keep(layout.order(value.rank())), axes.size(), keep(axes), keep(sizes)};
  }
  if (const Tensor* tensor = constant_of(value);
      tensor != nullptr && tensor->count() <= small_count) {
    // Copied, because a model's own bytes may be misaligned.
    Ints words(tensor->bytes() / sizeof(int64_t) + 1);
    std::copy_n(static_cast<const char*>(tensor->data()), tensor->bytes(),
                reinterpret_cast<char*>(words.data()));
    described.constant = keep(std::move(words));
  }
  return described;
}

graft_attribute RegionView::describe(std::string_view name, const Attr& attr) {
  Ints numbers;
  if (const auto* number = std::get_if<int64_t>(&attr)) numbers = {*number};
  if (const auto* dtype = std::get_if<DType>(&attr)) numbers = {static_cast<int64_t>(*dtype)};
  if (const auto* list = std::get_if<Ints>(&attr)) numbers = *list;
  if (const auto* shape = std::get_if<Shape>(&attr)) numbers = bound(*shape);
  const auto* real = std::get_if<double>(&attr);
  const auto* text = std::get_if<std::string>(&attr);
  return {name.data(), numbers.size(), keep(numbers), real != nullptr ? *real : 0,
          text != nullptr ? keep(*text) : nullptr};
}

Region region_of(const Node& node, const std::vector<Known>& known) {
  Region region{.nodes = {&node}, .outputs = node.results(), .anchor = &node};
  for (const Value operand : node.operands)
    if (std::ranges::count(region.inputs, operand) == 0) region.inputs.push_back(operand);
  for (const Value input : region.inputs)
    if (known[input.id()] == Known::ahead) region.weights.push_back(input);
  return region;
}

Layout layout_from(const graft_layout& layout, int rank) {
  std::vector<Layout::Block> blocks;
  for (size_t i = 0; i < layout.block_count; ++i)
    blocks.push_back({static_cast<int>(layout.block_axes[i]), layout.block_sizes[i]});
  return Layout(
      layout.order != nullptr ? Ints(layout.order, layout.order + rank) : Layout().order(rank),
      std::move(blocks));
}

}  // namespace graft
