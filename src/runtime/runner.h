// A model on a device: finds or compiles the Program that suits each set of inputs.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>

#include "compile/compiler.h"
#include "import/model.h"
#include "runtime/executor.h"

namespace graft {

class Runner {
 public:
  Runner(std::unique_ptr<Model> model, const Settings& settings);

  const Model& model() const { return *model_; }
  std::vector<Tensor> run(const std::map<std::string, Tensor>& given,
                          const Executor::Observer& observer = {});
  /// That of the last run; null before the first.
  std::shared_ptr<const Binding> last_binding() const;
  std::map<std::string, int64_t> stats() const;

 private:
  using Shapes = std::vector<Ints>;

  std::shared_ptr<const Binding> find(const Shapes& shapes);
  std::shared_ptr<const Binding> compile(const Shapes& shapes);

  std::unique_ptr<Model> model_;
  Compiler compiler_;
  Executor executor_;
  /// Held while compiling, which leaves other threads free to run what is compiled.
  ForkSafeMutex compiling_;
  mutable ForkSafeMutex mutex_;
  // Both have the most recently used first.
  std::deque<std::shared_ptr<const Program>> programs_;
  std::deque<std::pair<Shapes, std::shared_ptr<const Binding>>> bindings_;
  std::atomic<int64_t> programs_compiled_ = 0, runs_ = 0;
};

}  // namespace graft
