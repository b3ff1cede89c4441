#include "cli/forecast.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/print.h"
#include "train/coach.h"
#include "train/file_network.h"
#include "train/step.h"

namespace graft {
namespace {

using Json = nlohmann::ordered_json;

void print_forecast(const Json& forecast) {
  Table rows = {{"STAGE", "RANKS", "STATE", "MEMORY", "SENT", "PARAMETERS"}};
  for (const Json& stage : forecast["stages"]) {
    Ints ranks;
    for (const Json& rank : forecast["ranks"])
      if (rank["stage"] == rows.size() - 1) ranks.push_back(rank["rank"]);
    const auto names = stage["parameters"].get<std::vector<std::string>>();
    rows.push_back(
        {std::to_string(rows.size() - 1), name_ranks(ranks), size_text(stage["state_bytes"]),
         size_text(stage["memory_bytes"]), size_text(stage["sent_bytes"]),
         names.empty() ? "none"
                       : sformat("{}, from '{}' to '{}'", names.size(), names[0], names.back())});
    if (!stage["split"].empty())
      rows.back().back() += sformat("; {} are split", stage["split"].size());
  }
  print_table(rows);
  print(sformat("\nFor each rank of {}, in one step. The memory includes the state.\n",
                forecast["strategy"].get<std::string>()));
}

}  // namespace

std::vector<Flag> Forecast::flags() {
  return {{"--strategy", "NAME=VALUE,...",
           "Instead, show what each rank would need to train on these inputs", &strategy_},
          {"--loss", "NAME", "With --strategy: as for `graft train`", &loss_},
          {"--optimizer", "NAME", "The same", &optimizer_}};
}

bool Forecast::is_wanted() const {
  if (strategy_.empty() && !(loss_ + optimizer_).empty())
    throw bad_input("--loss and --optimizer need --strategy").remedy("--strategy data=1");
  return !strategy_.empty();
}

void Forecast::show(const ModelFlags& given, const Options& options, bool as_json) const {
  const Strategy strategy = parse_strategy(strategy_);
  Training training;
  if (!loss_.empty()) training.loss = loss_;
  if (!optimizer_.empty()) training.optimizer.kind = optimizer_named(optimizer_);
  const Coach coach(open_network(ModelFile::open(given.model), training, Settings(options)),
                    training, loss_named(training.loss), Settings(options));
  const NamedTensors inputs = given.inputs(batch_ports(coach.network(), strategy.micro_batches));
  const Json forecast = Json::parse(coach.forecast(strategy, inputs, std::nullopt));
  as_json ? print_json(forecast) : print_forecast(forecast);
}

}  // namespace graft
