// graft's C++ API for training.
#pragma once

#include <optional>

#include "graft/graft.h"

namespace graft {

/// The fields mean what they do in `torch.optim`.
struct Optimizer {
  enum class Kind { sgd, adam, adamw, lamb };

  Kind kind = Kind::adamw;
  double lr = 1e-3;
  double weight_decay = 0;
  bool maximize = false;
  // For SGD.
  double momentum = 0, dampening = 0;
  bool nesterov = false;
  // For the others.
  double beta1 = 0.9, beta2 = 0.999, eps = 1e-8;
  bool amsgrad = false;
};

/// From the number of updates so far to a factor on the learning rate.
using Schedule = std::function<double(int64_t)>;

/// Rises to 1 over `warmup` updates, and is then "constant", or falls to 0 at `total`: "linear" or
/// "cosine".
GRAFT_API Schedule schedule(const std::string& decay, int64_t total, int64_t warmup = 0);

/// How the ranks of a job share the training. They are numbered by replica, then by stage, and then
/// by part of a tensor.
struct Strategy {
  int64_t data = 0;  ///< The replicas. With 0, as many as the ranks allow.
  int64_t pipeline = 1, tensor = 1;
  /// Each replica keeps a shard of: 1, the weights and the optimiser's state; 2, the gradients too;
  /// and 3, even within a step, of the weights that are not in use.
  int64_t sharding = 0;
  int64_t shard_group = 0;  ///< The replicas that share one copy. With 0, all.
  int64_t micro_batches = 1;
  std::string schedule = "1f1b";  ///< Or "gpipe".
  /// For each stage after the first, a pattern for its first weight. With none, they are balanced.
  std::vector<std::string> cuts;
  /// Above 1, replicas learn by themselves, and average their weights after so many updates.
  int64_t local_steps = 1;
  bool sync_batch_norm = true;
  int64_t bucket_bytes = 4 << 20;  ///< Of the tensors that travel together.
  std::string reduce_in = "keep";  ///< Or "fp16" or "bf16": how gradients travel.
};

struct Training {
  std::string loss = "cross_entropy";  ///< Or "mse".
  Optimizer optimizer;
  Schedule schedule;
  std::optional<double> clip_norm;  ///< Of all the gradients together.
  int64_t accumulate = 1;           ///< The batches in one update.
  /// Names of weights, in which a star stands for any text. With none to `train`, all are.
  std::vector<std::string> train, freeze;

  /// Any value of the model, which becomes its only output. Otherwise the loss is of the first.
  std::string output;
  /// If it is not 0, a new linear layer with so many outputs is put on that value.
  int64_t head = 0;

  /// Nodes after which activations are kept. Those between are computed again.
  std::vector<std::string> recompute_at;
  /// Or those places are chosen, to fit a step's temporaries into so many bytes; with 0, the
  /// fewest.
  std::optional<int64_t> recompute_budget;
  bool offload = false;  ///< Whether the host holds the weights and the optimiser's state.

  std::optional<double> loss_scale;  ///< To start with. Unless it is given, only fp16 is scaled.
  uint64_t seed = 0;
  Strategy strategy;
};

struct TrainingProgress {
  int64_t batches = 0;  ///< The calls of `step`.
  int64_t updates = 0;
  int64_t skipped = 0;  ///< Updates, for an overflow.
  double loss_scale = 1;
};

/// Trains an ONNX model on a device. Calls from several threads take turns.
/// Under a launcher it joins the job, and then every rank makes the same calls.
class GRAFT_API Trainer {
 public:
  using Tensors = std::map<std::string, Tensor>;

  /// The file must not change while the trainer lives.
  Trainer(const std::string& path, const Training& training, const Options& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const std::vector<Port>& inputs() const;
  /// The names of the parameters that are not frozen.
  std::vector<std::string> trained() const;
  TrainingProgress progress() const;
  /// Which share of each batch this rank is to be given, and of how many.
  int64_t replica() const;
  int64_t replicas() const;

  /// Gives the loss of all the replicas' batches together. A step that throws has changed nothing.
  double step(const Tensors& inputs, const Tensor& labels);
  /// The outputs, with batch norm and dropout as for inference.
  std::vector<Tensor> predict(const Tensors& inputs);
  /// The loss of those outputs.
  double evaluate(const Tensors& inputs, const Tensor& labels);
  /// Copies of all the parameters, without the running statistics.
  Tensors parameters() const;

  /// The memory that holds this rank's part of a weight, until the next step.
  Tensor weight(const std::string& name);
  /// Moves that into memory which others can read, and which each step updates. Gives a ticket for
  /// `Session::open_shared`. With `remote`, it is also registered with the device's interconnect.
  std::string share_weight(const std::string& name, bool remote = false);

  /// Writes a checkpoint into a folder, with any text that tells the position in the data.
  void save(const std::string& folder, const std::string& position = "") const;
  /// Gives that text.
  std::string load(const std::string& folder);
  /// Writes the model for inference, with the weights as they are now.
  void export_onnx(const std::string& path) const;

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

}  // namespace graft
