// `graft train`: trains a model on the arrays in a file.
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/epochs.h"
#include "cli/print.h"
#include "train/file_network.h"
#include "train/optimizer.h"

namespace graft {
namespace {

std::optional<double> as_share(const std::string& text) {
  double share = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, share).ptr == end ? std::optional(share) : std::nullopt;
}

class Train final : public Command {
 public:
  std::vector<Flag> flags() override {
    Optimizer& optimizer = training_.optimizer;
    return {
        {"MODEL", "FILE", "An ONNX file or a Paddle model", &model_},
        {"--data", "DATA.npz", "An array for each input, by its name, and one of labels", &data_},
        {"--loss", "NAME", "cross_entropy (default) or mse", &training_.loss},
        {"-o,--export", "OUT.onnx", "Write the trained model here", &export_},
        {"--validation", "DATA.npz|SHARE",
         "Samples to score after each epoch, or a share of --data", &validation_},
        {"--epochs", "N", "Default 1", &epochs_},
        {"--batch", "N", "Of all replicas together. Default 32, or what the model fixes", &batch_},
        {"--optimizer", "NAME", "sgd, adam, adamw (default) or lamb", &optimizer_},
        {"--lr", "X", "The learning rate (default 0.001)", &optimizer.lr},
        {"--momentum", "X", "For sgd (default 0)", &optimizer.momentum},
        {"--weight-decay", "X", "Default 0", &optimizer.weight_decay},
        {"--schedule", "NAME", "constant (default), linear or cosine", &schedule_},
        {"--warmup", "N", "Updates over which the learning rate rises", &warmup_},
        {"--clip-norm", "X", "Clip the norm of all gradients together", &clip_norm_},
        {"--accumulate", "N", "Batches in one update (default 1)", &training_.accumulate},
        {"--train", "PATTERN", "Train only these weights; a star stands for any text",
         &training_.train},
        {"--freeze", "PATTERN", "Leave these as they are", &training_.freeze},
        {"--list", "", "List what would be trained, and stop", &lists_},
        {"--output", "VALUE", "Make this value of the model its only output", &training_.output},
        {"--head", "N", "Put a new linear layer with N outputs on the output", &training_.head},
        {"--recompute", "SIZE|least", "Fit a step's temporaries into so much memory", &recompute_},
        {"--recompute-at", "PATTERN", "Keep activations only after these nodes",
         &training_.recompute_at},
        {"--offload", "", "Keep weights and the optimiser's state on the host", &training_.offload},
        {"--strategy", "NAME=VALUE,...", "How the ranks of a job share the work: data=2,sharding=1",
         &strategy_},
        {"--checkpoint", "DIR", "Save here after each epoch, and go on from what is there",
         &checkpoint_},
        {"--save-every", "N", "Also save every N steps", &save_every_},
        {"--plot", "OUT.svg", "Plot the losses", &plot_},
        {"--seed", "N", "Of the order, dropout and a new head (default 0)", &seed_},
    };
  }

  void run(const Options& options) override {
    settle_flags();
    std::unique_ptr<Network> network =
        open_network(ModelFile::open(model_), training_, Settings(options));
    const Loss loss = loss_named(training_.loss);
    if (lists_) return list(Syllabus(std::move(network), training_, loss));

    const Settings settings(options);
    const Patience patience(settings.timeout, {});
    const Job& job = Job::join(settings);
    if (job.seat().role != "worker")
      return warn(sformat("this task is a {}, and only the workers train", job.seat().role));
    const Mesh mesh(training_.strategy, job.size(), job.rank());
    const Course course = plan(network->inputs, mesh.strategy.data * mesh.strategy.micro_batches);
    training_.schedule =
        schedule(schedule_, epochs_ * course.batches_per_epoch() / training_.accumulate, warmup_);
    Coach coach(std::move(network), training_, loss, settings);
    if (job.rank() == 0) introduce(coach, course);
    run_epochs(coach, course, loss.has_classes);
    if (!export_.empty())
      coach.export_onnx(job.rank() == 0 ? std::optional(export_) : std::nullopt);
  }

 private:
  void introduce(const Coach& coach, const Course& course) const {
    std::fputs(sformat("graft: training {} tensors on {} samples, in {} steps; --list names them\n",
                       coach.trained().size(), course.training.size(),
                       epochs_ * course.batches_per_epoch())
                   .c_str(),
               stderr);
    if (const int64_t left = course.training.size() - course.batches_per_epoch() * course.batch;
        left > 1)
      warn(sformat("each epoch leaves out {} samples, which are too few for a batch", left));
    if (export_.empty() && checkpoint_.empty()) warn("nothing will be kept; try: -o tuned.onnx");
  }

  void settle_flags() {
    for (const auto& [flag, value, least] : {std::tuple("--epochs", epochs_, 1),
                                             {"--batch", batch_ == unset ? 1 : batch_, 1},
                                             {"--accumulate", training_.accumulate, 1},
                                             {"--save-every", save_every_, 0}})
      if (value < least || value > INT32_MAX)
        throw bad_input("{} cannot be {}", flag, value)
            .remedy(sformat("a number from {} to {}", least, INT32_MAX));
    if (data_.empty() && !lists_)
      throw bad_input("no samples were given").remedy("--data DATA.npz");
    if (save_every_ > 0 && checkpoint_.empty()) throw bad_input("--save-every needs --checkpoint");
    for (const std::string& path : {export_, plot_}) check_writable(path);
    training_.optimizer.kind = optimizer_named(optimizer_);
    training_.seed = seed_;
    training_.strategy = parse_strategy(strategy_);
    if (!std::isinf(clip_norm_)) training_.clip_norm = clip_norm_;
    if (recompute_.empty()) return;
    training_.recompute_budget = recompute_ == "least" ? 0 : bytes_in(recompute_);
    if (!training_.recompute_budget)
      throw bad_input("--recompute cannot be '{}'", recompute_)
          .remedy("a size such as 512MiB, or least");
  }

  /// Now, rather than after hours.
  void check_writable(const std::string& path) const {
    if (path.empty()) return;
    std::error_code error;
    for (const std::string& read : {model_, data_, validation_})
      if (std::filesystem::equivalent(path, read, error))
        throw bad_input("'{}' would overwrite a file that this run reads", path)
            .remedy("another name");
    if (std::filesystem::is_directory(path, error) ||
        access(std::filesystem::absolute(path).parent_path().c_str(), W_OK) != 0)
      throw bad_input("cannot write '{}'", path)
          .remedy("a file in a folder that exists and is writable");
  }

  /// Each batch is cut into `shares`.
  Course plan(const std::vector<Port>& ports, int64_t shares) const {
    const int64_t usual_batch = round_up(32, shares);
    const int64_t fixed =
        ports.empty() || ports[0].shape.empty() ? -1 : ports[0].shape[0].size * shares;
    Course course{Dataset(data_, ports), std::nullopt, epochs_, batch_,     shares, fixed > 0,
                  training_.seed,        checkpoint_,  plot_,   save_every_};
    if (!validation_.empty()) {
      const std::optional<double> share = as_share(validation_);
      course.validation =
          share ? course.training.split_off(*share, ~course.seed) : Dataset(validation_, ports);
    }
    if (batch_ == unset) course.batch = fixed > 0 ? fixed : usual_batch;
    if (fixed < 0) course.batch = std::min(course.batch, course.training.size());
    if (fixed > 0 && course.batch != fixed)
      throw bad_input("{} takes only batches of {}", model_, fixed)
          .remedy("export it with a varying first axis, or use --accumulate");
    if (course.batch < shares)
      throw bad_input("a batch of {} cannot be shared among {} replicas and micro-batches",
                      course.batch, shares)
          .remedy("a larger --batch");
    if (course.batches_per_epoch() * epochs_ < training_.accumulate)
      throw bad_input("{} samples are too few for one update", course.training.size());
    return course;
  }

  static void list(const Syllabus& syllabus) {
    Table rows;
    for (const auto& [name, tensor, role] : syllabus.network->weights)
      rows.push_back(
          {name, describe(tensor),
           role == WeightRole::constant ? "a constant, unless --train names it" : "frozen"});
    for (const Syllabus::Learner& each : syllabus.parameters) rows[each.weight].back() = "trained";
    for (const Syllabus::Learner& each : syllabus.statistics)
      rows[each.weight].back() = "follows the batches";
    print_table(rows);
  }

  static constexpr int64_t unset = INT64_MIN;

  Training training_;
  std::string model_, data_, validation_, export_, checkpoint_, plot_, recompute_, strategy_;
  std::string optimizer_ = "adamw", schedule_ = "constant";
  int64_t epochs_ = 1, batch_ = unset, warmup_ = 0, save_every_ = 0, seed_ = 0;
  double clip_norm_ = INFINITY;
  bool lists_ = false;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace graft
