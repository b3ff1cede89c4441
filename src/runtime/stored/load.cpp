// The file holds native code, and so is trusted to run once its checksum is right. What loading
// depends on is checked all the same.
#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/parallel.h"
#include "import/mistakes.h"
#include "runtime/stored/stored.h"
#include "runtime/stored/table.h"

namespace graft::stored {
namespace {

constexpr int deepest = 256;
constexpr int64_t most_status_bytes = 64 << 20;

class CompiledModel final : public Model {
 public:
  CompiledModel(std::shared_ptr<const FileBytes> file, const std::string& path,
                const Contents& contents)
      : file_(std::move(file)), sizes_(contents.sizes) {
    name = path, inputs = contents.inputs, outputs = contents.outputs;
    is_preprocessed = true;
  }

  void check_can_translate(size_t position, const Data& data) const override {
    if (position != 0)
      throw bad_input("these inputs lead to a branch or a size that it was not compiled for")
          .remedy("compile it with such inputs too: each --profile adds a set");
    std::vector<std::string> given;
    for (const Port& port : inputs)
      given.push_back(
          sformat("{}={}", port.name, join(std::get<Tensor>(data[given.size()]).shape(), "x")));
    throw bad_input("it was not compiled for {}, but for {}", join(given, ","), sizes_)
        .remedy(sformat("compile it again, with --profile {}", join(given, ",")));
  }
  std::optional<Pause> translate(Graph& /*graph*/, State /*state*/) const override {
    broken_invariant("it has a graph", __FILE__, __LINE__);
  }
  void check_unchanged() const override { file_->check_unchanged(); }

 private:
  std::shared_ptr<const FileBytes> file_;
  std::string sizes_;
};

auto& item(auto& items, int64_t position) {
  if (position < 0 || position >= std::ssize(items)) throw damaged();
  return items[position];
}

bool has_its_attributes(const Node& node) {
  return std::ranges::equal(
      node.attrs, node.op->attributes,
      [](const Attr& attr, const auto& wanted) { return attr.index() == wanted.second.index(); });
}

bool is_sound_weight(const Slot& slot) {
  if (!slot.bytes.is_constant()) return false;
  if (!slot.value) return slot.space == Space::host && slot.bytes.constant() <= most_status_bytes;
  return constant_of(slot.value) != nullptr && slot.bytes == slot.value.type().bytes();
}

/// Every number that names a slot, a step or a lane, and every value that a region names.
void check_wiring(const Program& program) {
  const auto check_slot = [&](int slot) {
    if (slot != Step::none) item(program.slots, slot);
  };
  const auto check_step = [&](size_t step) { item(program.steps, static_cast<int64_t>(step)); };
  for (const Slot& slot : program.slots)
    if (slot.space < Space::host || slot.space > Space::device) throw damaged();
  for (const Step& step : program.steps) {
    const Region& region = step.region;
    const size_t ports = region.inputs.size() + region.outputs.size();
    if (region.anchor == nullptr ? ports > 0 : step.slots.size() != ports) throw damaged();
    if (std::ranges::count(region.nodes, nullptr) > 0) throw damaged();
    for (const Values* values : {&region.inputs, &region.outputs, &region.weights})
      if (std::ranges::count(*values, Value()) > 0) throw damaged();
    if (static_cast<size_t>(step.lane) >= step.ended.size()) throw damaged();
    std::ranges::for_each(step.slots, check_slot);
    std::ranges::for_each(std::array{step.scratch, step.status}, check_slot);
    std::ranges::for_each(step.waits, check_step);
  }
  for (const auto* passages : {&program.arrivals, &program.departures})
    for (const Passage& passage : *passages) {
      check_slot(passage.slot);
      std::ranges::for_each(passage.steps, check_step);
    }
  std::ranges::for_each(std::array{program.host_statuses, program.device_statuses}, check_slot);
}

class Reader {
 public:
  explicit Reader(const Container& container) : container_(container), rest_(container.table()) {
    get(contents);
    for (const Origin& origin : contents.origins)
      origins_.push_back(std::make_shared<Origin>(origin));
    kernels_.resize(contents.images.size());
  }

  void read_stages(Runner& runner) {
    for (const Maker& maker : contents.makers) providers_.push_back(find(maker, runner.workshop()));
    for (size_t left = count(); left > 0; --left) {
      Ints hints = next<Ints>();
      symbol_count_ = std::ssize(hints);
      const auto guards = next<std::vector<Guard>>();
      const auto symbols =
          std::make_shared<Symbols>(std::move(hints), std::set(guards.begin(), guards.end()));
      CompiledStage compiled{{.symbols = symbols}};
      (*this)(compiled.stage, compiled.fallback);
      if (compiled.fallback) runner.workshop().refuse_if_asked({*compiled.fallback});
      if (next<bool>()) compiled.program = read_program(symbols, runner.workshop());
      runner.adopt(std::move(compiled));
    }
  }

  void operator()(auto&... values) { (get(values), ...); }

  Contents contents;

 private:
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  /// Of things that each take a byte at least.
  size_t count() {
    const auto number = next<size_t>();
    if (number > rest_.size()) throw damaged();
    return number;
  }

  template <class T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
  void get(T& number) {
    uint64_t bits = 0;
    for (int shift = 0, byte = 128; byte > 127; shift += 7, rest_.remove_prefix(1)) {
      if (rest_.empty() || shift > 63) throw damaged();
      byte = static_cast<unsigned char>(rest_[0]);
      bits |= static_cast<uint64_t>(byte & 127) << shift;
    }
    number = static_cast<T>(static_cast<int64_t>(bits >> 1 ^ -(bits & 1)));
  }
  void get(DType& dtype) {
    const std::span<const DType> all = all_dtypes();
    const auto position = next<size_t>();
    if (position >= all.size()) throw damaged();
    dtype = static_cast<DType>(position);
  }
  void get(double& number) { number = std::bit_cast<double>(next<int64_t>()); }
  void get(std::string& text) {
    text.resize(count());
    rest_.remove_prefix(rest_.copy(text.data(), text.size()));
  }
  template <class T>
  requires requires(Reader& io, T& x) { fields(io, x); }
  void get(T& x) {
    nested([&] { fields(*this, x); });
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.resize(count());
    for (T& each : items) get(each);
  }
  template <class T>
  void get(std::optional<T>& maybe) {
    if (next<bool>()) maybe = next<T>();
  }
  void get(std::pair<Value, Value>& pair) { (*this)(pair.first, pair.second); }
  void get(std::shared_ptr<const Entry>& entry) {
    const auto fresh = std::make_shared<Entry>();
    get(*fresh);
    entry = fresh;
  }
  template <size_t kind = 0>
  void get_attr(Attr& attr, size_t wanted) {
    if constexpr (kind == std::variant_size_v<Attr>) {
      throw damaged();
    } else {
      wanted == kind ? get(attr.emplace<kind>()) : get_attr<kind + 1>(attr, wanted);
    }
  }
  void get(Attr& attr) { get_attr(attr, next<size_t>()); }

  void nested(const auto& read) {
    if (++depth_ > deepest) throw damaged();
    read();
    --depth_;
  }
  Size next_atom() {
    const int symbol = next<int>();
    if (symbol >= symbol_count_) throw damaged();
    if (symbol >= 0) return Size::symbol(symbol);
    Size dividend, divisor;
    nested([&] { (*this)(dividend, divisor); });
    return floor_div(dividend, divisor);
  }
  void get(Size& size) {
    size = next<int64_t>();
    for (size_t terms = count(); terms > 0; --terms) {
      Size term = next<int64_t>();
      for (size_t factors = count(); factors > 0; --factors) term = term * next_atom();
      size = size + term;
    }
  }
  void get(Layout& layout) {
    Ints order = next<Ints>();
    auto blocks = next<std::vector<Layout::Block>>();
    if (!order.empty()) layout = Layout(std::move(order), std::move(blocks));
  }
  void get(Type& type) {
    fields(*this, type);
    if (std::ssize(type.layout.order(type.rank())) != type.rank()) throw damaged();
  }
  void get(Tensor& tensor) {
    const auto dtype = next<DType>();
    Ints shape = next<Ints>();
    tensor = container_.tensor(next<Blob>(), dtype, std::move(shape));
  }
  void get(Value& value) {
    if (const auto number = next<int64_t>(); number != -1) value = item(values_, number);
  }
  void get(const Node*& node) {
    if (const auto value = next<Value>()) node = &value.node();
  }
  void get(std::shared_ptr<const Origin>& origin) { origin = item(origins_, next<int64_t>()); }
  void get(decltype(HostCall::function)& function) {
    const auto found = host_functions().find(next<std::string>());
    if (found == host_functions().end()) throw damaged();
    function = found->second;
  }

  void read_nodes(Program& program) {
    Graph& graph = program.graph;
    values_.clear();
    for (size_t left = count(); left > 0; --left) {
      const auto type = next<Type>();
      if (!std::ranges::all_of(type.shape, &Size::is_constant)) throw damaged();
      const Tensor packed =
          container_.tensor(next<Blob>(), type.dtype, evaluate(type.stored_shape()));
      values_.emplace_back(graph.add(leaf::constant, {}, {packed}, {type}));
    }
    for (size_t left = count(); left > 0; --left) {
      Node node{find_op(next<std::string>())};
      std::string reason;
      (*this)(node.operands, node.attrs, node.types, graph.origins, reason);
      if (node.op == nullptr || node.types.empty() ||
          std::ranges::count(node.operands, Value()) > 0 || !has_its_attributes(node))
        throw damaged();
      const Node& added = graph.add(*node.op, std::move(node.operands), std::move(node.attrs),
                                    std::move(node.types));
      if (!reason.empty()) program.reasons[added.id] = reason;
      for (const Value result : added.results()) values_.push_back(result);
    }
  }

  std::shared_ptr<const Program> read_program(const std::shared_ptr<Symbols>& symbols,
                                              Workshop& workshop) {
    const auto program = std::make_shared<Program>(Program{&workshop.device(), Graph(symbols)});
    read_nodes(*program);
    get(*program);
    check_wiring(*program);
    workshop.refuse_if_asked(program->fallbacks);
    std::vector<Step*> unprepared;
    for (Step& step : program->steps) {
      if (step.region.anchor == nullptr) continue;
      step.provider = item(providers_, next<int64_t>());
      const auto image = next<std::optional<int64_t>>();
      image ? void(step.kernel = restore(step, *image)) : unprepared.push_back(&step);
      // Any number of threads may run it, but each needs its own scratch memory.
      const simd::Target* target = step.provider->target();
      if (target != nullptr && step.scratch != Step::none)
        program->slots[step.scratch].bytes = step.recipe.scratch_bytes * target->workers;
    }
    parallel_for(unprepared.size(), workshop.settings().threads, [&](size_t i) {
      Step& step = *unprepared[i];
      step.kernel = step.provider->prepare(step.region, step.recipe, workshop.cache());
    });
    for (Slot& slot : program->slots) {
      if (slot.kind != Slot::Kind::weight) continue;
      if (!is_sound_weight(slot)) throw damaged();
      if (slot.space == Space::host) slot.weight = on_host(slot);
    }
    workshop.supply_weights(*program);
    return program;
  }

  /// The one weight that is no value clears the statuses.
  static std::shared_ptr<const Buffer> on_host(const Slot& slot) {
    const Tensor* packed = slot.value ? constant_of(slot.value) : nullptr;
    const Tensor tensor = packed != nullptr ? *packed : Tensor(DType::u8, {slot.bytes.constant()});
    if (packed == nullptr) std::memset(tensor.data(), 0, tensor.bytes());
    return std::make_shared<Buffer>(Buffer{tensor.owner(), tensor.data()});
  }

  std::shared_ptr<const Kernel> restore(const Step& step, int64_t position) {
    const Image& image = item(contents.images, position);
    std::shared_ptr<const Kernel>& kernel = kernels_[position];
    if (kernel) return kernel;
    const std::vector<std::string> offers = step.provider->offers();
    std::vector<std::string> lacks;
    for (const std::string& need : item(contents.makers, static_cast<int64_t>(image.maker)).needs)
      if (std::ranges::count(offers, need) == 0) lacks.push_back(need);
    if (!lacks.empty())
      throw bad_input(
          "it was compiled for other hardware: its kernels need {}, which this '{}' lacks",
          join(lacks), step.provider->device.name())
          .remedy("compile it here, or elsewhere with a --target that fits");
    return kernel = step.provider->restore(step.region, step.recipe, container_.bytes(image.blob));
  }

  static const Provider* find(const Maker& maker, const Workshop& workshop) {
    for (const auto& device : workshop.devices())
      for (const auto& provider : device->providers())
        if (device->driver()->plugin.name == maker.device && provider->name == maker.provider)
          return provider.get();
    throw bad_input("it needs the provider '{}' of '{}', which is not here", maker.provider,
                    maker.device)
        .remedy("see `graft devices`, or compile it here");
  }

  const Container& container_;
  std::string_view rest_;
  int depth_ = 0;
  int64_t symbol_count_ = 0;  ///< Of the stage that is being read.
  Origins origins_;
  std::vector<const Provider*> providers_;              ///< By maker.
  std::vector<std::shared_ptr<const Kernel>> kernels_;  ///< By image.
  Values values_;                                       ///< Of the Program that is being read.
};

void warn_of_spent_options(const Settings& settings, const std::string& name) {
  std::vector<std::string> spent;
  for (const OptionSpec& spec : option_table())
    if (spec.shapes_program && settings.value(spec) != spec.fallback) spent.push_back(spec.name);
  if (!spent.empty())
    warn(sformat("{} is compiled, so it is too late for these options: {}", name, join(spent)));
}

}  // namespace

bool is_compiled(std::string_view bytes, const std::string& name) {
  return bytes.starts_with(signature) || name.ends_with(".graft");
}

std::unique_ptr<Runner> load(std::shared_ptr<const FileBytes> file, const std::string& name,
                             Settings settings) try {
  if (!file->bytes().starts_with(signature.substr(0, 2)))
    refuse_mistaken_file(file->bytes(), "a compiled model");
  const Container container(file, settings.threads);
  Reader reader(container);
  const std::string& plugin = reader.contents.plugin;
  if (!settings.has_device) settings.device = plugin;
  if (load_plugin(split_device(settings.device).first, settings).name != plugin)
    throw bad_input("it was compiled for the device '{}', not '{}'", plugin, settings.device)
        .remedy("compile it for this one");
  warn_of_spent_options(settings, name);
  auto runner =
      std::make_unique<Runner>(std::make_unique<CompiledModel>(file, name, reader.contents),
                               std::make_shared<Workshop>(settings), SIZE_MAX);
  reader.read_stages(*runner);
  return runner;
} catch (const Error& error) {
  throw error.at(name);
}

}  // namespace graft::stored
