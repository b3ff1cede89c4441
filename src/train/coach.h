// The trainer behind the C++ API, the command and Python: it runs the steps, in time with the other
// ranks, and decides with them whether each may change anything.
#pragma once

#include <mutex>

#include "runtime/runner.h"
#include "train/holdings.h"

namespace graft {

/// See `Trainer` for what the calls do.
class Coach {
 public:
  using Poll = std::function<void()>;

  /// Unless it is given a job, it joins the launcher's.
  Coach(std::unique_ptr<Network> network, const Training& training, Loss loss,
        const Settings& settings, const Poll& poll = {}, Job* job = nullptr);

  const Network& network() const { return *syllabus_.network; }
  Device& device() const { return compiler_->device(); }
  Workshop& workshop() const { return *compiler_; }
  Job& job() const { return job_; }
  const Mesh& mesh() const { return division_.mesh; }
  Patience patience(const Poll& poll = {}) const { return {compiler_->settings().timeout, poll}; }
  std::vector<std::string> trained() const;
  TrainingProgress progress() const;

  double step(const NamedTensors& inputs, const Tensor& labels, const Poll& poll = {});
  std::vector<Tensor> predict(const NamedTensors& inputs, const Poll& poll = {});
  /// Gives the loss and the first output.
  std::pair<double, Tensor> evaluate(const NamedTensors& inputs, const Tensor& labels,
                                     const Poll& poll = {});
  /// In place of one of those three, for a batch that a shell has refused. It throws on every rank.
  void decline(bool is_step, const std::string& reason, const Poll& poll);
  NamedTensors parameters(const Poll& poll = {}) const;
  Tensor weight(const std::string& name);
  std::string share_weight(const std::string& name, bool remote);

  void save(const std::string& folder, const std::string& position, const Poll& poll = {}) const;
  std::string load(const std::string& folder, const Poll& poll = {});
  /// With no path, it only helps another rank to.
  void export_onnx(const std::optional<std::string>& path, const Poll& poll = {}) const;

  /// Of the last step.
  std::string explain() const;
  /// Of the ranks of any strategy. Without labels, it makes them up.
  std::string forecast(const Strategy& strategy, const NamedTensors& inputs,
                       const std::optional<Tensor>& labels) const;
  std::map<std::string, int64_t> stats() const;

 private:
  struct Runners {
    Runners(const Division& division, const std::shared_ptr<Workshop>& compiler);

    Runner updating, accumulating, predicting, evaluating, averaging;
    const Runner* last = &updating;
  };

  std::vector<Tensor> checked(const NamedTensors& inputs, int64_t micro_batches) const;
  /// Decides who holds what, unless that is known.
  void settle_partition(const NamedTensors& inputs, int64_t micro_batches);
  /// Gives the loss, and whether the step could change the state.
  std::pair<double, bool> run_step(Runner& runner, const NamedTensors& inputs, const Tensor& labels,
                                   const Poll& poll);
  std::vector<Tensor> run_forward(Runner Runners::*runner, const NamedTensors& inputs,
                                  const Tensor* labels, const Poll& poll);
  /// Its position in the state, which this rank must hold a part of.
  size_t state_of(const std::string& name) const;
  void remember(const NamedTensors& inputs);
  /// On the host, for each of the network's weights. They may share the state's memory.
  std::vector<Tensor> weights(const Poll& poll) const;

  const Syllabus syllabus_;
  Job& job_;
  const std::shared_ptr<Workshop> compiler_;
  const bool scales_loss_;
  Division division_;

  mutable std::recursive_mutex mutex_;  ///< A schedule or a loss may call back.
  bool has_partition_;
  std::unique_ptr<Runners> runners_;
  Holdings holdings_;
  Counters counters_;
  std::vector<Tensor> last_batch_;  ///< Without its elements.
};

}  // namespace graft
