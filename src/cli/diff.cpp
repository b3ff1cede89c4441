// `graft diff`: checks a model's run, or a training step, against a reference.
#include "inspect/diff.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shell.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/dataset.h"
#include "cli/inputs.h"
#include "cli/npz.h"
#include "cli/print.h"
#include "inspect/replay.h"
#include "train/optimizer.h"
#include "train/step.h"

namespace graft {
namespace {

constexpr size_t most_listed = 8;

void write_reproducer(const std::optional<Reproducer>& reproducer, const std::string& folder,
                      const std::string& reference) {
  if (!reproducer) return warn("no smaller model fails in this way, so no reproducer is written");
  NamedArrays arrays;
  for (const auto& [name, tensor] : reproducer->inputs) arrays.emplace_back(name, Array{tensor});
  make_folder(folder);
  // The model comes last, so that it is never found beside another's inputs.
  std::error_code absent;
  std::filesystem::remove(folder + "/model.onnx", absent);
  if (!arrays.empty()) write_file(folder + "/inputs.npz", npz_bytes(arrays));
  write_file(folder + "/options.json",
             nlohmann::json(reproducer->options)
                     .dump(2, ' ', false, nlohmann::json::error_handler_t::replace) +
                 "\n");
  write_file(folder + "/model.onnx", reproducer->onnx);
  print(sformat("To reproduce it: graft diff {}{} --config {} --against {}\n",
                shell_word(folder + "/model.onnx"),
                arrays.empty() ? "" : " -i " + shell_word(folder + "/inputs.npz"),
                shell_word(folder + "/options.json"), shell_word(reference)));
}

void print_checks(const Workshop& workshop) {
  const Inspector& inspector = *workshop.inspector;
  const int64_t collectives = inspector.collectives_checked;
  print(sformat("'{}' agrees with '{}'. Checked by themselves: {}, {}{} of rewrite.\n",
                workshop.device().name(), inspector.oracle().name(),
                counted(inspector.kernels_checked, "kernel"),
                collectives > 0 ? counted(collectives, "collective") + ", " : "",
                counted(static_cast<int64_t>(inspector.rewrites_checked()), "kind")));
}

class DiffCommand final : public Command {
 public:
  std::vector<Flag> flags() override {
    return given_.with(
        {{"--against", "DEVICE", "The reference (default: cpu, or for cpu, ref)", &against_},
         {"--reproducer", "DIR", "Write the smallest model that fails here, with its inputs",
          &reproducer_},
         {"--loss", "NAME", "Check a training step instead: cross_entropy or mse", &loss_},
         {"--data", "DATA.npz", "Its samples, as for `graft train`; otherwise labels are made up",
          &data_},
         {"--batch", "N", "Of all replicas together (default: 2 for each, and each micro-batch)",
          &batch_},
         {"--optimizer", "NAME", "As for `graft train`", &optimizer_},
         {"--strategy", "NAME=VALUE,...", "The same, under `graft launch`", &strategy_}});
  }

  void run(const Options& options) override {
    Settings settings(options);
    std::string& reference = settings.debugging.diff;
    if (!against_.empty()) reference = against_;
    if (reference.empty())
      reference = settings.device == "cpu" || settings.device == "ref" ? "ref" : "cpu";
    if (batch_ < 0) throw bad_input("--batch cannot be {}", batch_).remedy("a positive number");
    const bool trains = batch_ > 0 || !(loss_ + data_ + optimizer_ + strategy_).empty();
    trains ? check_step(settings) : check_run(settings);
  }

 private:
  template <class Work>
  auto reproducing(const Workshop& workshop, Work work) const try {
    return work();
  } catch (const Error& error) {
    if (!reproducer_.empty() && error.kind() == Error::Kind::failure)
      write_reproducer(workshop.inspector->reproducer(), reproducer_,
                       workshop.settings().debugging.diff);
    throw;
  }

  void check_run(const Settings& settings) const {
    Diff diff(given_.model, settings);
    const Model& model = diff.runner().model();
    const NamedTensors inputs = given_.inputs(model.inputs);
    const std::vector<double> errors =
        reproducing(diff.runner().workshop(), [&] { return diff.compare(inputs); });
    print_checks(diff.runner().workshop());
    Table rows = {{"OUTPUT", "DRIFT, AS A SHARE OF ITS LARGEST"}};
    for (size_t i = 0; i < errors.size(); ++i)
      rows.push_back({model.outputs[i].name, sformat("{:.2g}", errors[i])});
    print_table(rows);
  }

  void check_step(const Settings& settings) const {
    if (!data_.empty() && !(given_.files.empty() && given_.shapes.empty()))
      throw bad_input("--data gives the inputs already").remedy("leave out -i and --shape");
    Training training{.strategy = parse_strategy(strategy_)};
    if (!loss_.empty()) training.loss = loss_;
    if (!optimizer_.empty()) training.optimizer.kind = optimizer_named(optimizer_);
    Replay replay(given_.model, training, settings);
    const Coach& coach = replay.coach();
    const Batch batch = batch_for(replay);
    std::vector<Replay::Gradient> gradients =
        reproducing(coach.workshop(), [&] { return replay.compare(batch.inputs, batch.labels); });
    if (coach.job().rank() != 0) return;
    print_checks(coach.workshop());
    std::ranges::stable_sort(gradients, std::greater(), &Replay::Gradient::error);
    gradients.resize(std::min(gradients.size(), most_listed));
    Table rows = {{"GRADIENT", "DRIFT FROM ONE PROCESS, AS A SHARE OF ITS LENGTH"}};
    for (const auto& [name, error] : gradients) rows.push_back({name, sformat("{:.2g}", error)});
    print_table(rows);
  }

  Batch batch_for(const Replay& replay) const {
    const Strategy& strategy = replay.coach().mesh().strategy;
    const int64_t shares = strategy.data * strategy.micro_batches;
    const std::vector<Port> ports = batch_ports(replay.coach().network(), shares);
    const int64_t fixed = replay.fixed_batch() * shares;
    const int64_t size = batch_ > 0 ? batch_ : fixed > 0 ? fixed : 2 * shares;
    if (!data_.empty()) return Dataset(data_, replay.coach().network().inputs).batch(0, size);
    const NamedTensors inputs = given_.inputs(ports, size);
    return {inputs, replay.made_up_labels(inputs)};
  }

  ModelFlags given_;
  std::string against_, reproducer_, loss_, data_, optimizer_, strategy_;
  int64_t batch_ = 0;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace graft
