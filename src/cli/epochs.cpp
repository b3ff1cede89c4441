#include "cli/epochs.h"

#include <chrono>
#include <cmath>
#include <csignal>
#include <future>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "cli/loss_plot.h"
#include "cli/print.h"
#include "device/resident.h"
#include "train/parallel/crew.h"

namespace graft {
namespace {

volatile std::sig_atomic_t is_interrupted = 0;

/// A second one ends the process at once.
void catch_one_interrupt() {
  struct sigaction action {};
  action.sa_handler = [](int) { is_interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

struct Mean {
  void add(double value, double weight = 1) {
    if (!std::isfinite(value)) return;
    total += value * weight;
    count += weight;
  }
  double value() const { return total / count; }

  double total = 0, count = 0;
};

/// For each label that counts, whether its class has the highest score.
void add_hits(Mean& accuracy, const Tensor& output, const Tensor& labels) {
  const size_t axis = class_axis(output.shape().size());
  const int64_t classes = output.shape()[axis], inner = strides_of(output.shape())[axis];
  const std::vector<double> scores = elements<double>(output);
  const Ints wanted = integers(labels);
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    const auto score = [&](int64_t c) {
      return scores[(i / inner * classes + c) * inner + i % inner];
    };
    int64_t best = 0;
    for (int64_t c = 1; c < classes; ++c) best = score(c) > score(best) ? c : best;
    if (wanted[i] != ignored_label) accuracy.add(best == wanted[i] ? 1 : 0);
  }
}

class Epochs {
 public:
  Epochs(Coach& coach, const Course& course, bool has_classes)
      : coach_(coach),
        course_(course),
        has_classes_(has_classes),
        per_epoch_(course.batches_per_epoch()) {}

  void run() {
    if (!course_.checkpoint.empty() && has_checkpoint(course_.checkpoint)) resume();
    if (course_.validation)
      evaluate(course_.validation->batch(0, validation_batch()));  // To fail early.
    catch_one_interrupt();
    while (done() < course_.epochs * per_epoch_) run_epoch(done() / per_epoch_);
    draw();
  }

 private:
  int64_t done() const { return coach_.progress().batches; }

  bool speaks() const { return coach_.job().rank() == 0; }
  int64_t validation_batch() const { return course_.batch / course_.shares; }

  /// A signal reaches each rank at another moment, and they must all stop after the same step.
  bool is_asked_to_stop() const {
    const Patience patience = coach_.patience();
    return std::ranges::max(told_by_all(coach_.job(), "the next step",
                                        []() -> int { return is_interrupted; })) != 0;
  }

  /// With the count of steps, these decide which samples come next.
  nlohmann::json order() const {
    return {{"samples", course_.training.size()},
            {"batch", course_.batch},
            {"seed", course_.seed},
            {"steps", per_epoch_}};
  }

  void save() const {
    if (course_.checkpoint.empty()) return;
    coach_.save(
        course_.checkpoint,
        nlohmann::json({{"order", order()}, {"training", training_}, {"validation", validation_}})
            .dump());
  }

  void resume() {
    const auto position = nlohmann::json::parse(coach_.load(course_.checkpoint), nullptr, false);
    if (!position.contains("order") || position["order"] != order())
      throw bad_input("it goes through its data in another order: {}, and not {}",
                      position.contains("order") ? position["order"].dump() : "its own",
                      order().dump())
          .remedy(
              "the same data, --batch and --seed, with a last batch that can be shared; or another "
              "folder")
          .at(course_.checkpoint);
    position.at("training").get_to(training_);
    position.at("validation").get_to(validation_);
    if (speaks())
      std::fputs(
          sformat("graft: going on after step {}, from {}\n", done(), course_.checkpoint).c_str(),
          stderr);
  }

  void draw() const {
    if (!course_.plot.empty() && speaks())
      write_file(course_.plot, loss_plot(training_, validation_));
  }

  /// It is cut and uploaded while the last one is computed.
  std::future<Batch> fetch(const Dataset& samples, int64_t number) const {
    const bool is_remote = coach_.device().space() != Space::host;
    return std::async(is_remote ? std::launch::async : std::launch::deferred, [=, this, &samples] {
      const Mesh& mesh = coach_.mesh();
      const int64_t first = number * course_.batch,
                    count = std::min(course_.batch, samples.size() - first);
      const auto start = [&](int64_t replica) { return count * replica / mesh.strategy.data; };
      Batch batch =
          samples.batch(first + start(mesh.replica), start(mesh.replica + 1) - start(mesh.replica));
      for (auto& [name, x] : batch.inputs)
        if (is_remote) x = to_device(coach_.device(), x);
      return batch;
    });
  }

  void run_epoch(int64_t epoch) {
    constexpr int64_t most_points = 500, bar_width = 24;
    const auto start = std::chrono::steady_clock::now();
    const std::string title = sformat("epoch {}/{}", epoch + 1, course_.epochs);
    const Dataset samples = course_.training.shuffled(hash_mix(course_.seed, epoch));
    Mean whole, recent;
    std::optional<Progress> bar;
    if (speaks()) bar.emplace(title);
    std::future<Batch> next = fetch(samples, done() % per_epoch_);
    for (int64_t number = done() % per_epoch_ + 1; number <= per_epoch_; ++number) {
      const Batch batch = next.get();
      if (number < per_epoch_) next = fetch(samples, number);
      const double loss = coach_.step(batch.inputs, batch.labels);
      for (Mean* mean : {&whole, &recent}) mean->add(loss);
      if (recent.count > 0 && done() % ceil_div(course_.epochs * per_epoch_, most_points) == 0)
        training_.emplace_back(done(), std::exchange(recent, {}).value());
      if (bar)
        bar->begin(sformat("{} [{:{}}] {}/{}, loss {:.4f}", title,
                           std::string(number * bar_width / per_epoch_, '#'), bar_width, number,
                           per_epoch_, whole.value()));
      if (number == per_epoch_) break;
      const bool stops = is_asked_to_stop();
      if (stops || (course_.save_every > 0 && done() % course_.save_every == 0)) save();
      if (stops) stop();
    }
    std::string line = sformat("{}: loss {:.4f}{}", title, whole.value(), validate());
    bar.reset();
    if (const TrainingProgress now = coach_.progress(); now.skipped > 0)
      line += sformat(", {} updates skipped so far, loss scale {}", now.skipped, now.loss_scale);
    save();
    draw();
    if (speaks())
      print(
          sformat("{}, {:.1f} s\n", line,
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()));
    if (epoch + 1 < course_.epochs && is_asked_to_stop()) stop();
  }

  [[noreturn]] void stop() const {
    throw failure("interrupted after step {}", done())
        .remedy(course_.checkpoint.empty() ? "--checkpoint, to be able to go on"
                                           : "the same command, to go on");
  }

  std::string validate() {
    if (!course_.validation) return "";
    const int64_t end =
        course_.validation->size() - (course_.has_fixed_batch ? validation_batch() - 1 : 0);
    Mean loss, accuracy;
    for (int64_t first = 0; first < end; first += validation_batch()) {
      const Batch batch = course_.validation->batch(first, validation_batch());
      const auto [value, output] = evaluate(batch);
      loss.add(value, static_cast<double>(batch.labels.shape()[0]));
      if (has_classes_ && !is_float(batch.labels.dtype())) add_hits(accuracy, output, batch.labels);
    }
    validation_.emplace_back(done(), loss.value());
    return sformat(
        ", validation loss {:.4f}{}", loss.value(),
        accuracy.count == 0 ? "" : sformat(", accuracy {:.2f}%", 100 * accuracy.value()));
  }

  std::pair<double, Tensor> evaluate(const Batch& batch) try {
    auto result = coach_.evaluate(batch.inputs, batch.labels);
    if (!std::isfinite(result.first))
      throw bad_input("the loss is not finite").remedy("look for a NaN in those samples");
    return result;
  } catch (const Error& error) {
    if (!coach_.job().has_failed()) save();
    throw error.at("validation");
  }

  Coach& coach_;
  const Course& course_;
  const bool has_classes_;
  const int64_t per_epoch_;
  Curve training_, validation_;
};

}  // namespace

void run_epochs(Coach& coach, const Course& course, bool has_classes) {
  Epochs(coach, course, has_classes).run();
}

}  // namespace graft
