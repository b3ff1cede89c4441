#include "generate/decoder.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "device/resident.h"

namespace graft::generate {
namespace {

constexpr int64_t default_cache_bytes = int64_t{1} << 30;
/// The host's memory costs nothing until it is written to.
constexpr int64_t contexts_on_host = 16;

template <class T>
T chosen(std::string_view setting, const std::string& given,
         const std::map<std::string, T>& choices) {
  if (choices.contains(given)) return choices.at(given);
  std::vector<std::string> names;
  for (const auto& [name, meaning] : choices) names.push_back(name);
  throw bad_input("{} cannot be '{}'", setting, given).remedy("one of " + join(names));
}

void check_range(std::string_view setting, int64_t given, int64_t most) {
  if (given < 1 || given > most)
    throw bad_input("{} cannot be {}", setting, given)
        .remedy(sformat("a number from 1 to {}", most));
}

/// Its inputs are a step's, and then the caches. Its outputs are the logits, and then the caches.
class StepModel final : public Model {
 public:
  StepModel(std::shared_ptr<const Folder> folder, int64_t bits, DType cache_dtype,
            const Ints& cache_shape)
      : folder_(std::move(folder)), bits_(bits) {
    const Blueprint& blueprint = folder_->blueprint();
    const Port::Axis tokens = {-1, "tokens"};
    name = folder_->path();
    inputs = {
        {"tokens", DType::i32, true, {tokens}},
        {"positions", DType::i32, true, {tokens}},
        {"slots", DType::i32, true, {tokens}},
        {"tables", DType::i32, true, {tokens, {-1, "blocks"}}},
        {"wanted", DType::i32, true, {{-1, "wanted"}}},
        {"turns", DType::f32, true, {tokens, {2}, {blueprint.rope ? blueprint.head_size : 0}}}};
    for (int64_t i = 0; i < 2 * blueprint.layers; ++i) {
      inputs.push_back({sformat("{}.{}", i % 2 == 0 ? "keys" : "values", i / 2), cache_dtype});
      for (const int64_t size : cache_shape) inputs.back().shape.push_back({size});
    }
  }

  std::optional<Pause> translate(Graph& graph, State state) const override {
    Values given;
    for (const auto& [variable, item] : state.variables) given.push_back(std::get<Value>(item));
    const Values caches(given.end() - 2 * folder_->blueprint().layers, given.end());
    Wiring net(*folder_, bits_, {given[0], given[1], given[2], given[3], given[4], given[5]},
               caches);
    graph.outputs.push_back({"logits", folder_->blueprint().logits(net)});
    for (size_t i = 0; i < caches.size(); ++i)
      graph.outputs.push_back({leaf_name(caches[i]), net.caches()[i], caches[i]});
    return std::nullopt;
  }

  void check_unchanged() const override { folder_->check_unchanged(); }

 private:
  std::shared_ptr<const Folder> folder_;
  int64_t bits_;
};

std::vector<Tensor> listed(const StepInputs<Tensor>& inputs, const std::vector<Tensor>& caches) {
  const auto& [tokens, positions, slots, tables, wanted, turns] = inputs;
  std::vector<Tensor> all = {tokens, positions, slots, tables, wanted, turns};
  all.insert(all.end(), caches.begin(), caches.end());
  return all;
}

int64_t default_cache_tokens(const Blueprint& model, DType dtype, bool is_on_host) {
  const int64_t token_bytes = 2 * model.layers * model.cached_heads * model.head_size;
  const int64_t fitting =
      default_cache_bytes / (bits(dtype) / 8) / std::max<int64_t>(token_bytes, 1);
  return std::clamp<int64_t>(fitting, 1, model.context * (is_on_host ? contexts_on_host : 1));
}

Tensor zeroed(const Tensor& tensor) {
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

int32_t* numbers_of(const Tensor& tensor) { return static_cast<int32_t*>(tensor.data()); }

}  // namespace

Decoder::Decoder(const std::string& folder, const GeneratorSettings& settings,
                 const Options& options)
    : block_size_(settings.block_size) {
  const auto bits =
      chosen<int64_t>("weights", settings.weights, {{"keep", 0}, {"int8", 8}, {"int4", 4}});
  const auto dtype = chosen<DType>("cache_dtype", settings.cache_dtype,
                                   {{"f32", DType::f32}, {"f16", DType::f16}});
  check_range("block_size", block_size_, 1 << 12);
  check_range("step_tokens", settings.step_tokens, 1 << 16);
  check_range("cache_tokens", settings.cache_tokens.value_or(1), 1 << 30);
  // That option keeps results from depending on the first sizes seen. Here those never vary.
  Settings resolved(options);
  resolved.deterministic = false;
  const auto compiler = std::make_shared<Workshop>(resolved);
  const bool is_on_host = compiler->device().space() == Space::host;

  folder_ = std::make_shared<Folder>(folder);
  const Blueprint& model = folder_->blueprint();
  blocks_ = ceil_div(settings.cache_tokens.value_or(default_cache_tokens(model, dtype, is_on_host)),
                     block_size_);
  const Ints shape = {blocks_, block_size_, model.cached_heads, model.head_size};
  runner_ =
      std::make_unique<Runner>(std::make_unique<StepModel>(folder_, bits, dtype, shape), compiler);
  try {
    // These sizes are unequal and not 1, so that the Program assumes nothing about them.
    caches_.assign(2 * model.layers, Tensor(dtype, shape, nullptr, nullptr));
    runner_->prepare(listed(blank_inputs(19, 4, 3), caches_));
    compiler->warn_of_unknown_names();
    folder_->warn_of_unused();
  } catch (const Error& error) {
    throw error.at(folder);
  }
  try {
    for (Tensor& cache : caches_)
      cache =
          is_on_host ? Tensor(dtype, shape) : to_device(compiler->device(), zeroed({dtype, shape}));
  } catch (const std::exception& error) {
    throw failure("there is no room for a cache of {} tokens: {}", blocks_ * block_size_,
                  error.what())
        .remedy("a lower cache_tokens, or cache_dtype f16");
  }
}

StepInputs<Tensor> Decoder::blank_inputs(int64_t tokens, int64_t table_width,
                                         int64_t wanted) const {
  const Blueprint& model = folder_->blueprint();
  const auto indices = [](const Ints& shape) { return zeroed({DType::i32, shape}); };
  return {.tokens = indices({tokens}),
          .positions = indices({tokens}),
          .slots = indices({tokens}),
          .tables = indices({tokens, table_width}),
          .wanted = indices({wanted}),
          .turns = {DType::f32, {tokens, 2, model.rope ? model.head_size : 0}}};
}

StepInputs<Tensor> Decoder::inputs_for(const Batch& batch) const {
  int64_t tokens = 0, wanted = 0;
  size_t longest = 0;
  for (const Chunk& chunk : batch) {
    tokens += std::ssize(chunk.tokens), wanted += chunk.wanted;
    longest = std::max(longest, chunk.blocks.size());
  }
  // With few widths, most steps find their memory planned already.
  const auto width = static_cast<int64_t>(std::bit_ceil(longest));
  const StepInputs<Tensor> inputs = blank_inputs(tokens, width, std::max<int64_t>(wanted, 1));
  const Blueprint& model = folder_->blueprint();
  const std::span turns(static_cast<float*>(inputs.turns.data()), inputs.turns.count());
  int32_t row = 0, *next_wanted = numbers_of(inputs.wanted);
  for (const Chunk& chunk : batch) {
    const int64_t end = chunk.start + std::ssize(chunk.tokens);
    for (int64_t position = chunk.start; position < end; ++position, ++row) {
      const int64_t slot =
          chunk.blocks[position / block_size_] * block_size_ + position % block_size_;
      numbers_of(inputs.tokens)[row] = static_cast<int32_t>(chunk.tokens[position - chunk.start]);
      numbers_of(inputs.positions)[row] = static_cast<int32_t>(position);
      numbers_of(inputs.slots)[row] = static_cast<int32_t>(slot);
      std::ranges::copy(chunk.blocks, numbers_of(inputs.tables) + row * width);
      if (position >= end - chunk.wanted) *next_wanted++ = row;
      if (model.rope)
        model.rope->turns(position,
                          model.rope->is_long(std::max(position + 1, chunk.prompt_length)),
                          turns.subspan(2 * model.head_size * row));
    }
  }
  return inputs;
}

Tensor Decoder::step(const Batch& batch, const Poll& poll) {
  folder_->check_unchanged();
  RunMode mode{.staying =
                   std::vector(1 + caches_.size(), runner_->device().space() != Space::host)};
  mode.staying[0] = false;
  const std::vector<Tensor> outputs =
      runner_->run_stages(listed(inputs_for(batch), caches_), {.poll = poll}, std::move(mode));
  caches_.assign(outputs.begin() + 1, outputs.end());
  return outputs[0];
}

}  // namespace graft::generate
