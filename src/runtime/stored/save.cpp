#include <algorithm>
#include <bit>

#include "base/error.h"
#include "runtime/stored/stored.h"
#include "runtime/stored/table.h"

namespace graft::stored {
namespace {

class Writer {
 public:
  Writer(const Runner& runner, const std::string& sizes, const Sink& sink)
      : runner_(runner),
        packer_(sink),
        contents_{runner.device().driver()->plugin.name, sizes, runner.model().inputs,
                  runner.model().outputs} {}

  void write() {
    const auto stages = runner_.stages();
    put(stages.size());
    for (const auto& each : stages) {
      const Symbols& symbols = *each->stage.symbols;
      (*this)(symbols.hints(), std::vector(symbols.guards().begin(), symbols.guards().end()),
              each->stage, each->fallback, each->program != nullptr);
      if (each->program) put_program(*each->program);
    }
    const std::string rest = std::exchange(table_, "");
    put(contents_);
    packer_.finish(table_ + rest);
  }

  void operator()(const auto&... values) { (put(values), ...); }

 private:
  /// Seven bits to a byte, with the sign in the lowest.
  template <class T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
  void put(T number) {
    const auto whole = static_cast<int64_t>(number);
    uint64_t bits = static_cast<uint64_t>(whole) << 1 ^ static_cast<uint64_t>(whole >> 63);
    for (; bits > 127; bits >>= 7) table_ += static_cast<char>(bits | 128);
    table_ += static_cast<char>(bits);
  }
  void put(double number) { put(std::bit_cast<int64_t>(number)); }
  void put(const std::string& text) { put(text.size()), table_ += text; }
  template <class T>
  requires requires(Writer& io, const T& x) { fields(io, x); }
  void put(const T& x) { fields(*this, x); }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  void put(const std::pair<Value, Value>& pair) { (*this)(pair.first, pair.second); }
  void put(const std::shared_ptr<const Entry>& entry) { put(*entry); }
  void put(const Attr& attr) {
    put(attr.index());
    std::visit([&](const auto& value) { put(value); }, attr);
  }

  void put(const Size& size) {
    (*this)(size.constant(), size.terms().size());
    for (const Size::Term& term : size.terms()) {
      (*this)(term.coefficient, term.factors.size());
      for (const auto& atom : term.factors) {
        GRAFT_ASSERT(atom->kind != Size::Atom::Kind::index);
        atom->kind == Size::Atom::Kind::symbol ? put(atom->id)
                                               : (*this)(-1, atom->dividend, atom->divisor);
      }
    }
  }
  void put(const Layout& layout) { (*this)(layout.order(0), layout.blocks()); }
  void put(const Tensor& tensor) {
    const bool is_null = tensor.shape().empty() && tensor.count() == 0;
    (*this)(tensor.dtype(), is_null ? Ints{0} : tensor.shape(), packer_.add(bytes_of(tensor)));
  }
  void put(Value value) { put(value ? numbers_.at(value.id()) : -1); }
  void put(const Node* node) { put(node != nullptr ? Value(*node) : Value()); }
  void put(const std::shared_ptr<const Origin>& origin) {
    const auto [entry, is_new] = origins_.try_emplace(origin.get(), contents_.origins.size());
    if (is_new) contents_.origins.push_back(origin ? *origin : Origin());
    put(entry->second);
  }
  void put(decltype(HostCall::function) function) {
    for (const auto& [name, known] : host_functions())
      if (known == function) return put(name);
    GRAFT_ASSERT(false);
  }

  /// What is known ahead is a constant in its final form, and all that led to it is left out.
  void put_nodes(const Program& program) {
    const Graph& graph = program.graph;
    const std::vector<int> uses = count_uses(graph);
    std::vector<Known> known;
    judge_new_nodes(graph, known);
    std::vector<const Node*> nodes;
    std::map<int, Value> weights;
    const auto note = [&](Value x) {
      if (x && known[x.id()] == Known::ahead) weights[x.id()] = x;
    };
    for (const Node& node : graph.nodes())
      if (known[node.id] != Known::ahead && (is_used(node, uses) || node.is(leaf::input))) {
        nodes.push_back(&node);
        std::ranges::for_each(node.operands, note);
      }
    std::ranges::for_each(graph.outputs, note, &Output::value);
    std::ranges::for_each(program.slots, note, &Slot::value);

    numbers_.clear();
    put_weights(weights);
    put(nodes.size());
    for (const Node* node : nodes) {
      const auto reason = program.reasons.find(node->id);
      (*this)(std::string(node->op->name), node->operands, node->attrs, node->types, node->origins,
              reason != program.reasons.end() ? reason->second : "");
      for (const Value result : node->results()) numbers_.emplace(result.id(), numbers_.size());
    }
  }

  void put_weights(const std::map<int, Value>& weights) {
    Values fresh;
    for (const auto& [id, weight] : weights)
      if (!blobs_.contains(fingerprint(weight))) fresh.push_back(weight);
    const Folded shared = fold_shared(fresh);
    for (const Value weight : fresh) {
      const Tensor packed(weight.dtype(), evaluate(weight.type().stored_shape()));
      fold(weight, packed, shared);
      blobs_[fingerprint(weight)] = packer_.add(bytes_of(packed));
    }
    put(weights.size());
    for (const auto& [id, weight] : weights) {
      (*this)(weight.type(), blobs_.at(fingerprint(weight)));
      numbers_.emplace(id, numbers_.size());
    }
  }

  void put_program(const Program& program) {
    GRAFT_ASSERT(!program.has_collectives);
    put_nodes(program);
    put(program);
    for (const Step& step : program.steps)
      if (step.region.anchor != nullptr) (*this)(maker_of(*step.provider), image_of(step));
  }

  size_t maker_of(const Provider& provider) {
    const auto [entry, is_new] = makers_.try_emplace(&provider, makers_.size());
    if (is_new)
      contents_.makers.push_back(
          {provider.device.driver()->plugin.name, provider.name, provider.needs()});
    return entry->second;
  }

  /// Without one, the kernel is prepared again when the file is loaded.
  std::optional<size_t> image_of(const Step& step) {
    if (const auto found = images_.find(step.kernel.get()); found != images_.end())
      return found->second;
    const std::optional<std::string_view> image = step.kernel ? step.kernel->image() : std::nullopt;
    if (!image && step.provider->fuses())
      throw bad_input("the provider '{}' of '{}' cannot save its kernels", step.provider->name,
                      step.provider->device.name())
          .remedy("give it `save` and `load`: see plugin.h");
    if (!image) return std::nullopt;
    contents_.images.push_back({maker_of(*step.provider), packer_.add(*image)});
    return images_[step.kernel.get()] = contents_.images.size() - 1;
  }

  const Runner& runner_;
  Packer packer_;
  Contents contents_;
  std::string table_;
  std::map<int, int64_t> numbers_;  ///< By value id, in the Program that is being written.
  std::map<uint64_t, Blob> blobs_;  ///< By fingerprint.
  std::map<const Origin*, size_t> origins_;
  std::map<const Provider*, size_t> makers_;
  std::map<const Kernel*, size_t> images_;
};

}  // namespace

void save(const Runner& runner, const std::string& sizes, const std::string& path) {
  write_durably(path, [&](const Sink& sink) { Writer(runner, sizes, sink).write(); });
}

}  // namespace graft::stored
