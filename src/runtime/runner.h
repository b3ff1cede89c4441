// A model on a device: goes from stage to stage, and finds or compiles the Program of each.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>

#include "runtime/executor.h"
#include "runtime/recycler.h"
#include "runtime/stage.h"
#include "runtime/workshop.h"

namespace graft {

/// How a run went.
struct RunRecord {
  /// A Program, as it first ran.
  struct Part {
    std::shared_ptr<const Binding> binding;
    std::vector<bool> spared;  ///< See `Outcome`.
  };

  std::vector<Part> parts;
  std::vector<Fallback> fallbacks;  ///< Those between the Programs.
};

struct CompiledStage {
  Stage stage;
  std::shared_ptr<const Program> program;  ///< Null if the stage computes nothing.
  std::optional<Fallback> fallback;        ///< For the call at its exit.
  std::shared_ptr<const Graph> source;     ///< Of the Program. Only `diff` has it kept.
  std::shared_ptr<const Tracks> tracks;    ///< Null unless there is a profile.
};

/// What only a trainer knows of a run.
struct TrainingStep {
  int64_t number;
  bool has_loss_scale;
};

class Runner {
 public:
  Runner(std::unique_ptr<Model> model, const Settings& settings);
  /// Runners that share a workshop share its devices and threads. It keeps up to `most_programs`
  /// for each position in the model.
  Runner(std::unique_ptr<Model> model, std::shared_ptr<Workshop> workshop,
         size_t most_programs = 32);

  const Model& model() const { return *model_; }
  Workshop& workshop() const { return *workshop_; }
  Device& device() const { return workshop_->device(); }
  std::vector<Tensor> run(const std::map<std::string, Tensor>& given,
                          const RunOptions& options = {}, const Witness& witness = {});
  /// For inputs that are known to fit the ports, in their order. Of `mode`, `may_commit` and
  /// `witness` count, and `staying` if it is not empty.
  std::vector<Tensor> run_stages(std::vector<Tensor> inputs, const RunOptions& options,
                                 RunMode mode = {}, std::optional<TrainingStep> training = {});
  /// Compiles the first stage for such inputs, which need no elements.
  std::shared_ptr<const Binding> prepare(const std::vector<Tensor>& inputs,
                                         const RunOptions& options = {});
  std::optional<RunRecord> last_run() const;
  std::map<std::string, int64_t> stats() const;

  /// All that are kept.
  std::vector<std::shared_ptr<const CompiledStage>> stages() const;
  /// Takes one that was compiled elsewhere.
  void adopt(CompiledStage compiled);

  /// Whether each shape of the inputs is compiled by itself.
  bool fixes_inputs = false;

 private:
  struct Bound {
    std::shared_ptr<const CompiledStage> compiled;
    std::shared_ptr<const Binding> binding;
  };
  /// Of the stages that start at one position. Both have the most recently used first.
  struct Versions {
    std::deque<std::shared_ptr<const CompiledStage>> compiled;
    std::deque<std::pair<Arrival, Bound>> bound;
    bool has_overflowed = false;
  };

  std::optional<Bound> find(const Entry& entry, const Arrival& arrival);
  Bound compile(const std::shared_ptr<const Entry>& entry, const Frame& frame,
                const Arrival& arrival, const RunOptions& options);
  std::unique_ptr<Inspection> inspect(const std::optional<TrainingStep>& training);

  std::unique_ptr<Model> model_;
  std::shared_ptr<const Entry> start_;
  const std::shared_ptr<Workshop> workshop_;
  const size_t most_programs_;
  const std::shared_ptr<Recycler> recycler_ = std::make_shared<Recycler>();

  /// It is free while compiling, so that other threads can run what is compiled.
  mutable ForkSafeMutex mutex_;
  std::map<size_t, Versions> versions_;
  std::optional<RunRecord> last_run_;
  std::atomic<int64_t> programs_compiled_ = 0, runs_ = 0;
  std::string debug_name_;
  int64_t inspections_ = 0;
};

}  // namespace graft
