#include "runtime/exit.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hash.h"

namespace graft {
namespace {

using Kind = Exit::Source::Kind;
using Role = Entry::Slot::Role;

/// Finds each item in the old frame, or makes it an output.
class Sources {
 public:
  Sources(Graph& graph, const std::vector<size_t>& inputs) : graph_(graph) {
    for (size_t i = 0; i < inputs.size(); ++i)
      by_value_[graph.inputs()[i].id()] = {Kind::slot, inputs[i]};
  }

  Exit::Source of(const Item& item) {
    if (const Held* held = std::get_if<Held>(&item)) return {Kind::slot, held->slot};
    if (const Values* list = std::get_if<Values>(&item)) {
      Exit::Source source{Kind::sequence};
      for (const Value element : *list) source.elements.push_back(of(element));
      return source;
    }
    const Value value = std::get<Value>(item);
    if (const Tensor* constant = constant_of(value); constant && constant->count() <= small_count)
      return {.kind = Kind::constant, .constant = *constant};
    const auto [found, is_new] =
        by_value_.try_emplace(value.id(), Exit::Source{Kind::output, graph_.outputs.size()});
    if (is_new) graph_.outputs.push_back({sformat("%{}", value.id()), value});
    return found->second;
  }

 private:
  Graph& graph_;
  std::map<int, Exit::Source> by_value_;
};

Values values_in(const Item& item) {
  if (const Value* value = std::get_if<Value>(&item)) return {*value};
  const Values* list = std::get_if<Values>(&item);
  return list != nullptr ? *list : Values();
}

/// For each value, whether the next stage can spell it out for itself.
std::vector<bool> find_portable(const Graph& graph, const Values& revealed) {
  std::vector<bool> portable(static_cast<size_t>(graph.value_count()));
  for (const Value value : revealed) portable[value.id()] = true;
  for (const Node& node : graph.nodes())
    if ((!node.is(Op::Kind::leaf) || node.is(leaf::constant)) &&
        std::ranges::all_of(node.types, is_static, &Type::shape) &&
        std::ranges::all_of(node.operands, [&](Value x) { return portable[x.id()]; }))
      std::fill_n(portable.begin() + node.id, node.types.size(), true);
  return portable;
}

/// Builds the next entry. Its slots, nodes and symbols keep their order from one stage to the next,
/// so that a loop comes back to the entry that it left.
class Handover {
 public:
  Handover(const Graph& graph, const Pause& pause)
      : pause_(pause), graph_(graph), moved_(static_cast<size_t>(graph.value_count())) {
    const std::vector<bool> portable = find_portable(graph, pause.revealed);
    for (const Value value : pause.revealed) add_slot(Role::revealed, value);
    for (const auto& [variable, item] : pause.state.variables) {
      if (pause.call && variable == pause.call->result) continue;
      if (is_open(variable, item)) {
        open_[variable] = slots.size();
        slots.emplace_back(Role::open, item);
        continue;
      }
      for (const Value value : values_in(item))
        portable[value.id()] ? add_nodes(value) : add_slot(Role::typed, value);
    }
    if (pause.call) open_[pause.call->result] = slots.size();
  }

  /// The old symbols that are still mentioned, in order.
  std::set<int> symbols() const {
    std::set<int> ids;
    const auto note = [&](const Shape& shape) {
      for (const Size& size : shape)
        size.substitute([&](const Size::Atom& atom) { return ids.insert(atom.id), std::nullopt; });
    };
    for (const auto& [role, item] : slots)
      if (role != Role::open) note(std::get<Value>(item).shape());
    for (const auto& [id, node] : nodes_)
      for (const Attr& attr : node->attrs)
        if (const Shape* shape = std::get_if<Shape>(&attr)) note(*shape);
    return ids;
  }

  Entry entry() {
    Shape renamed(graph_.symbols().hints().size());
    for (int count = 0; const int id : symbols()) renamed[id] = Size::symbol(count++);

    Entry entry;
    const auto add = [&](Role role, Value old) {
      Entry::Slot slot{role, {}, {.name = sformat("%{}", entry.slots.size()), .ranked = false}};
      if (old)
        slot.value = moved_[old.id()] =
            entry.graph.input(slot.port.name, {old.dtype(), respelled(old.shape(), renamed)});
      entry.slots.push_back(std::move(slot));
    };
    for (const auto& [role, item] : slots)
      add(role, role == Role::open ? Value() : std::get<Value>(item));
    if (pause_.call) add(Role::open, {});
    for (const auto& [id, node] : nodes_) {
      entry.graph.origins = node->origins;
      const Node& twin = entry.graph.add(*node->op, moved(node->operands),
                                         respelled(node->attrs, renamed), node->types);
      for (const Value result : node->results())
        if (!moved_[result.id()]) moved_[result.id()] = Value(twin, result.index());
    }

    entry.state = pause_.state;
    for (auto& [variable, item] : entry.state.variables) {
      if (open_.contains(variable)) item = Held{open_[variable]};
      if (Value* value = std::get_if<Value>(&item)) *value = moved_[value->id()];
      if (Values* list = std::get_if<Values>(&item)) *list = moved(*list);
    }
    return entry;
  }

  std::vector<std::pair<Role, Item>> slots;

 private:
  bool is_open(Variable variable, const Item& item) const {
    return std::holds_alternative<Held>(item) ||
           (!std::holds_alternative<std::monostate>(item) &&
            std::ranges::count(pause_.forgotten, variable) > 0);
  }

  void add_slot(Role role, Value value) {
    if (in_slots_.insert(value.id()).second) slots.emplace_back(role, value);
  }

  void add_nodes(Value value) {
    for (Values pending = {value}; !pending.empty();) {
      const Value next = pending.back();
      pending.pop_back();
      if (!in_slots_.contains(next.id()) && nodes_.emplace(next->id, &next.node()).second)
        pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    }
  }

  Values moved(Values values) const {
    for (Value& value : values) value = moved_[value.id()];
    return values;
  }

  const Pause& pause_;
  const Graph& graph_;
  std::set<int> in_slots_;
  std::map<int, const Node*> nodes_;
  std::map<Variable, size_t> open_;  // The slot of each.
  Values moved_;
};

uint64_t hash_of(const Entry& entry) {
  uint64_t hash = hash_mix(entry.state.position, entry.slots.size());
  for (const Entry::Slot& slot : entry.slots)
    hash = hash_mix(hash_mix(hash, static_cast<uint64_t>(slot.role)),
                    slot.value ? slot.value->hash : 0);
  for (const auto& [variable, item] : entry.state.variables) {
    hash = hash_mix(hash_mix(hash, variable), item.index());
    for (const Value value : values_in(item))
      hash = hash_mix(hash_mix(hash, value->hash), value.index());
  }
  return hash;
}

void note_host_reads(const Exit::Source& source, bool is_read, std::vector<size_t>& outputs) {
  if (is_read && source.kind == Kind::output) outputs.push_back(source.index);
  for (const Exit::Source& element : source.elements) note_host_reads(element, true, outputs);
}

void bring_to_host(Datum& datum) {
  if (Tensor* tensor = std::get_if<Tensor>(&datum)) *tensor = tensor->to_host();
}

Data fetch(const std::vector<Exit::Source>& sources, const Data& slots,
           std::span<const Tensor> outputs) {
  Data data;
  data.reserve(sources.size() + 1);
  for (const Exit::Source& source : sources) {
    if (source.kind == Kind::slot) data.push_back(slots[source.index]);
    if (source.kind == Kind::output) data.emplace_back(outputs[source.index]);
    if (source.kind == Kind::constant) data.emplace_back(source.constant);
    if (source.kind != Kind::sequence) continue;
    const Sequence sequence = std::make_shared<std::vector<Tensor>>();
    for (const Datum& element : fetch(source.elements, slots, outputs))
      sequence->push_back(std::get<Tensor>(element).to_host());
    data.emplace_back(sequence);
  }
  return data;
}

}  // namespace

Exit::Exit(Graph& graph, const std::vector<size_t>& inputs, const Pause& pause) : call(pause.call) {
  Handover handover(graph, pause);
  for (const int id : handover.symbols()) symbols.push_back(Size::symbol(id));
  Entry entry = handover.entry();
  entry.hash = hash_of(entry);
  next = std::make_shared<const Entry>(std::move(entry));

  Sources sources(graph, inputs);
  for (const auto& [role, item] : handover.slots)
    note_host_reads(slots.emplace_back(sources.of(item)), role == Role::revealed, read_by_host);
  if (!call) return;
  for (const Item& item : std::exchange(call->arguments, {}))
    note_host_reads(arguments.emplace_back(sources.of(item)), true, read_by_host);
}

Frame Exit::follow(Data old_slots, const Ints& old_symbols, std::span<const Tensor> outputs) const {
  Frame frame{fetch(slots, old_slots, outputs), evaluate(symbols, old_symbols)};
  for (size_t i = 0; i < slots.size(); ++i)
    if (next->slots[i].role == Role::revealed) bring_to_host(frame.slots[i]);
  if (!call) return frame;
  Data given = fetch(arguments, old_slots, outputs);
  std::ranges::for_each(given, bring_to_host);
  old_slots.clear();  // The call may change a sequence that nothing else refers to.
  try {
    frame.slots.push_back(call->function(call->attributes, std::move(given)));
  } catch (const Error& error) {
    throw error.at(call->origin->str());
  }
  return frame;
}

}  // namespace graft
