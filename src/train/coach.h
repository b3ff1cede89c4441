// The trainer behind the C++ API, the command and Python: it keeps the state, runs the steps, and
// decides whether each may change anything.
#pragma once

#include <mutex>

#include "runtime/runner.h"
#include "train/checkpoint.h"
#include "train/syllabus.h"

namespace graft {

/// See `Trainer` for what the calls do.
class Coach {
 public:
  using Poll = std::function<void()>;

  Coach(std::unique_ptr<Network> network, const Training& training, Loss loss, Settings settings);

  const Network& network() const { return *syllabus_.network; }
  Device& device() const { return compiler_->device(); }
  std::vector<std::string> trained() const;
  TrainingProgress progress() const;

  double step(const NamedTensors& inputs, const Tensor& labels, const Poll& poll = {});
  std::vector<Tensor> predict(const NamedTensors& inputs, const Poll& poll = {});
  /// Gives the loss and the first output.
  std::pair<double, Tensor> evaluate(const NamedTensors& inputs, const Tensor& labels,
                                     const Poll& poll = {});
  NamedTensors parameters() const;

  void save(const std::string& folder, const std::string& position) const;
  std::string load(const std::string& folder);
  void export_onnx(const std::string& path) const;

  /// Of the last step.
  std::string explain() const;
  std::map<std::string, int64_t> stats() const;

 private:
  /// Checked, and followed by the state.
  std::vector<Tensor> arguments_for(const NamedTensors& inputs) const;
  void remember(const NamedTensors& inputs);
  /// Whether the step may go on to change the state. It throws if training cannot go on.
  bool judge(const std::vector<Tensor>& verdict, const NamedTensors& inputs,
             const Tensor& labels) const;
  void count_batch(bool has_overflowed);
  Tensor at_home(const Tensor& tensor) const;
  /// On the host, for each of the network's weights. They may share the state's memory.
  std::vector<Tensor> weights() const;

  const Syllabus syllabus_;
  const std::shared_ptr<Compiler> compiler_;
  const bool scales_loss_;
  Runner updating_, accumulating_, predicting_, evaluating_;

  mutable std::recursive_mutex mutex_;  ///< A schedule or a loss may call back.
  const Runner* last_ = &updating_;
  std::vector<Tensor> state_;
  Counters counters_;
  std::vector<Tensor> last_batch_;  ///< Without its elements.
};

}  // namespace graft
