#include "runtime/runner.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/inputs.h"

namespace graft {
namespace {

constexpr size_t most_programs = 32, most_bindings = 64;

template <class List>
const auto& move_to_front(List& list, typename List::iterator item) {
  std::rotate(list.begin(), item, item + 1);
  return list.front();
}

}  // namespace

Runner::Runner(std::unique_ptr<Model> model, const Settings& settings)
    : model_(std::move(model)), compiler_(settings) {}

std::shared_ptr<const Binding> Runner::find(const Shapes& shapes) {
  const std::lock_guard lock(mutex_);
  const auto bound = std::ranges::find(
      bindings_, shapes, [](const auto& b) -> auto& { return b.first; });
  if (bound != bindings_.end()) return move_to_front(bindings_, bound).second;
  for (auto program = programs_.begin(); program != programs_.end(); ++program)
    if (std::optional<Ints> symbols = bind_symbols(*model_, (*program)->graph, shapes)) {
      bindings_.emplace_front(shapes, std::make_shared<Binding>(move_to_front(programs_, program),
                                                                std::move(*symbols)));
      if (bindings_.size() > most_bindings) bindings_.pop_back();
      return bindings_.front().second;
    }
  return nullptr;
}

std::shared_ptr<const Binding> Runner::compile(const Shapes& shapes) {
  const std::lock_guard compiling(compiling_);
  if (auto meanwhile = find(shapes)) return meanwhile;
  auto program = compiler_.compile(trace(*model_, shapes));
  ++programs_compiled_;
  {
    const std::lock_guard lock(mutex_);
    programs_.push_front(std::move(program));
    if (programs_.size() > most_programs) programs_.pop_back();
  }
  return find(shapes);
}

std::vector<Tensor> Runner::run(const std::map<std::string, Tensor>& given,
                                const Executor::Observer& observer) {
  try {
    const std::vector<Tensor> inputs = checked_inputs(model_->inputs, given);
    model_->check_unchanged();
    Shapes shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    std::shared_ptr<const Binding> binding = find(shapes);
    if (!binding) binding = compile(shapes);
    std::vector<Tensor> outputs = executor_.run(*binding, inputs, observer);
    ++runs_;
    return outputs;
  } catch (const Error& error) {
    throw error.at(model_->name);
  } catch (const std::bad_alloc&) {
    throw failure("out of host memory").at(model_->name);
  }
}

std::shared_ptr<const Binding> Runner::last_binding() const {
  const std::lock_guard lock(mutex_);
  return bindings_.empty() ? nullptr : bindings_.front().second;
}

std::map<std::string, int64_t> Runner::stats() const {
  return {{"kernels_compiled", compiler_.cache().compiled},
          {"kernels_cached", compiler_.cache().loaded},
          {"programs", programs_compiled_},
          {"runs", runs_}};
}

}  // namespace graft
